"""An engine's reply, checked and filtered. Bytes that need no change are passed on as they came."""

import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import NamedTuple, TypeVar

from pydantic_core import from_json, to_json

from proxy.core.concurrency import in_thread_if
from proxy.core.conversation import Json, Route
from proxy.core.errors import ErrorCode, ProxyError
from proxy.discovery.state import ModelState
from proxy.engines import plain_reply
from proxy.exchange.context import Reply
from proxy.exchange.responses_relay import ResponsesProcessor
from proxy.observe.record import MOST_LOGGED_SIZES, Record
from proxy.reply import assembly, events
from proxy.reply.channel import Channel
from proxy.reply.choices import ReplyFilter
from proxy.reply.endings import Ending
from proxy.sanitize.engine_call import CallSummary
from proxy.upstreams.client import Response, parsed

T = TypeVar("T")
_CHUNKS_AWAITED = 32
USAGE_WITHIN = 4096  # Engines write the usage within this many bytes of a reply's start or end.


async def checked(response: Response, call: CallSummary, state: ModelState, record: Record, is_page: bool) -> Reply:
    """Raises a failure that comes before the first output of a stream, or anywhere in a whole reply."""
    dialect = state.model.dialect
    if response.status != 200:
        error = dialect.error_from(response.status, parsed(await response.read()))
        error.retry_after = response.headers.get("retry-after")
        raise error
    reply = Reply(b"", None, 200, response.headers, call.route, call.prediction.likely, call)
    if call.route is Route.CHAT_BATCH:
        reply.content = await run_filter(partial(_filtered_batch, call, record), await response.read())
        return reply
    if call.route not in (Route.CHAT, Route.COMPLETIONS, Route.RESPONSES):
        reply.content = await response.read()
        record.note_usage(usage_in(reply.content))
        return reply

    processor: ReplyProcessor | ResponsesProcessor = ReplyProcessor(call, state, record)
    if call.route is Route.RESPONSES:
        processor = ResponsesProcessor(record, call.rules[0], call.prediction.likely, is_streamed=call.is_streamed)
    if not response.is_stream:
        reply.content = await run_filter(processor.whole, await response.read())
    elif not call.is_streamed and call.route is Route.RESPONSES:
        reply.content = to_json(await assembly.assembled_response(processor.stream(response.chunks())))
    elif not call.is_streamed:
        reply.content = to_json(await assembly.assembled(processor.stream(response.chunks()), plain_reply.of(dialect)))
    else:  # Older engines report an overflow as the first event, so the client's status waits for that.
        reply.rest = processor.stream(response.chunks())
        reply.content, record.first_token = await anext(reply.rest), perf_counter()
    if is_page and record.ending in (Ending.BROKEN, Ending.UNKNOWN):
        raise ProxyError(ErrorCode.ENGINE_ERROR, "The engine broke off its answer.")
    return reply


def note_call(record: Record, call: CallSummary) -> None:
    """Writes into the record what was sent. The filters add their codes once they have really changed the reply."""
    record.fixes = {fix.code for fix in call.fixes}
    record.cut = record.ending = record.finish_reason = None
    record.likely_tokens, record.chunks = call.prediction.likely, 0
    for rules in call.rules:
        rules.changes = record.fixes
    record.predicted_tokens = call.prediction.exact if len(call.coordinates) == 1 else None
    record.images, record.image_tokens_saved = len(call.images), call.image_tokens_saved
    record.resized = [f"{path}={before}->{after}" for path, before, after in call.images if before != after]
    record.image_sizes = sizes_of(call)


def sizes_of(call: CallSummary) -> list[str]:
    """Returns the sizes of the newest images, before and after."""
    return [f"{before}->{after}" for _, before, after in call.images[-MOST_LOGGED_SIZES:]]


def usage_in(content: bytes) -> object:
    """Finds the `usage` of a reply without parsing the rest, which can be megabytes of embeddings."""
    for piece in (content[-USAGE_WITHIN:], content[:USAGE_WITHIN]):
        _, key, rest = piece.rpartition(b'"usage":')
        if key:
            with suppress(ValueError):
                return json.JSONDecoder().raw_decode(rest.decode(errors="ignore").lstrip())[0]
    return None


def _filtered_batch(call: CallSummary, record: Record, content: bytes) -> bytes:
    """Each choice answers the conversation of its index, and is filtered by that one's rules."""
    reply: Json = checked_completion(content)
    record.note_usage(reply.get("usage"))
    for choice in reply.get("choices") or ():
        filtered = ReplyFilter(call.rules[choice["index"]])
        filtered.apply({"choices": [choice]}, whole=True)
        if filtered.looped:
            record.cut = "loop"
        record.add_ending(filtered.ending)
        record.add_finish_reason(choice.get("finish_reason"))
    return to_json(reply)


class _Pattern(NamedTuple):
    """The bytes around the text of a chunk that needed no change. The next chunks mostly differ only in their text."""

    head: bytes
    tail: bytes
    channel: Channel

    @classmethod
    def of(cls, event: bytes, delta: Json, channel: Channel) -> "_Pattern | None":
        [(key, text)] = [item for item in delta.items() if item[1]]
        found = re.search(rb'"%s": ?"([^"\\]+)"' % key.encode(), event)
        is_plain = found and found[1] == text.encode() and channel.is_plain(text)
        return cls(event[: found.start(1)], event[found.end(1) :], channel) if found and is_plain else None

    def passes(self, event: bytes) -> bool:
        """Whether the event can go out as it is, without being parsed. The loop guard has then seen its text."""
        head, tail, channel = self
        if not (event.startswith(head) and event.endswith(tail)):
            return False
        text = event[len(head) : -len(tail)].decode(errors="replace")
        is_whole_string = text != "" and '"' not in text and "\\" not in text
        return is_whole_string and channel.is_plain(text) and not channel.loops_with(text)


class ReplyProcessor:
    """Filters one chat or text completion."""

    def __init__(self, call: CallSummary, state: ModelState, record: Record) -> None:
        self.filter = ReplyFilter(call.rules[0])
        self._call, self._state, self._record = call, state, record
        self._last: Json = {}
        self._pattern: _Pattern | None = None
        self._discarded = 0
        self._is_counted = False
        self._begun = False  # There has been more than the role, which engines send even before a failure.

    def whole(self, content: bytes) -> bytes:
        reply = self._checked(content)
        changed = self._apply(reply, whole=True)
        self._record.ending = self.filter.ending
        return to_json(reply) if changed else content

    async def stream(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
        """Raises a failure that comes before the client has output. After that, it ends with an error event."""
        out: list[bytes] = []
        try:
            async for batch in events.split(chunks):
                for event in batch:
                    if self._pattern and self._pattern.passes(event):
                        self._record.chunks += 1
                        out += event, b"\n\n"
                        continue
                    data = events.data_of(event)
                    self._begun |= not data  # a comment is there to keep the client's connection alive
                    if data != events.DONE:
                        out.append(self._filtered(event, data) if data else event + b"\n\n")
                    if data == events.DONE or self._should_leave():
                        yield b"".join([*out, self._ending(early=data != events.DONE)])
                        return
                if self._begun and any(out):
                    yield b"".join(out)
                    out = []
            if not self.filter.finished:
                raise events.ended_early()
            yield b"".join([*out, self._ending(early=False)])
        except ProxyError as error:
            if not (self._begun and self._call.is_streamed):
                raise
            self._record.error, self._record.ending = error.code, Ending.BROKEN
            yield b"".join([*out, self._held_back(), events.encode(error.body()), events.encode(events.DONE)])

    def _should_leave(self) -> bool:
        """Leaving frees the GPU. But usage comes at the engine's own end, so that is awaited for a little."""
        if not self.filter.cut_short:
            return False
        self._discarded += 1
        return self.filter.looped or not self._call.wants_usage or self._discarded > _CHUNKS_AWAITED

    def _filtered(self, event: bytes, data: bytes) -> bytes:
        self._last = chunk = self._checked(data, opening=not self._begun)
        self._record.chunks += 1
        self._begun = self._begun or any(map(_has_output, chunk.get("choices") or ()))
        changed = self._apply(chunk, whole=False)
        if self._call.hides_usage and chunk.get("usage"):
            chunk["usage"], changed = None, True
        self._pattern = None
        if not changed:
            if self._begun and (channel := self.filter.channel_of(chunk)):
                self._pattern = _Pattern.of(event, chunk["choices"][0]["delta"], channel)
            return event + b"\n\n"
        return events.encode(chunk) if chunk.get("choices") or chunk.get("usage") else b""

    def _apply(self, reply: Json, whole: bool) -> bool:
        changed = self.filter.apply(reply, whole)
        if self.filter.looped:
            self._record.cut = "loop"
        for choice in reply.get("choices") or ():
            self._record.add_finish_reason(choice.get("finish_reason"))
        return changed

    def _ending(self, early: bool) -> bytes:
        usage, self._record.ending = b"", self.filter.ending
        if early and self._call.wants_usage:  # the engine will never say, and clients expect the chunk
            prompt, chunks = self._record.prompt_tokens or self._call.prediction.likely, self._record.chunks
            counts = {"prompt_tokens": prompt, "completion_tokens": chunks, "total_tokens": prompt + chunks}
            usage = events.encode({**self._last, "choices": [], "usage": counts | {"estimated": True}})
        return self._held_back() + usage + events.encode(events.DONE)

    def _held_back(self) -> bytes:
        choices = self.filter.held_back()
        return events.encode({**self._last, "choices": choices, "usage": None}) if choices else b""

    def _checked(self, content: bytes, opening: bool = False) -> Json:
        reply = checked_completion(content)
        is_unlimited_opening = opening and self._call.max_tokens is None
        if failure := self._state.model.dialect.failure_in(reply, unlimited_opening=is_unlimited_opening):
            raise failure
        if usage := reply.get("usage"):
            self._record.note_usage(usage)
            if self._record.prompt_tokens and not self._is_counted:
                self._is_counted = True
                self._call.prediction.report_count(self._record.prompt_tokens, self._state.costs)
        return reply


async def run_filter(function: Callable[[bytes], T], content: bytes) -> T:
    """Filters a reply or one of its events, in a thread if it is long."""
    return await in_thread_if(len(content) > events.LONG, function, content)


def checked_completion(content: bytes) -> Json:
    """A completion or one of its chunks, parsed."""
    try:
        reply = from_json(content)
    except ValueError:
        reply = None
    if not _is_completion(reply):
        raise ProxyError(ErrorCode.ENGINE_ERROR, "The engine's answer is not a completion.")
    assert isinstance(reply, dict)
    return reply


def _has_output(choice: Json) -> bool:
    values = (value for key, value in choice.get("delta", {}).items() if key != "role")
    return bool(choice.get("finish_reason") or choice.get("text") or any(values))


def _is_completion(reply: object) -> bool:
    """Checks the shape of a reply, only as far as the filters rely on it."""
    if not isinstance(reply, dict) or not isinstance(reply.get("usage") or {}, dict):
        return False
    if not isinstance(choices := reply.get("choices") or [], list):
        return False
    for choice in choices:
        message = choice.get("message", choice.get("delta", {})) if isinstance(choice, dict) else None
        if not isinstance(message, dict) or not isinstance(message.get("content") or "", str):
            return False
        if (calls := message.get("tool_calls")) and not _are_objects(calls):
            return False
    return True


def _are_objects(items: object) -> bool:
    return isinstance(items, list) and all(isinstance(item, dict) for item in items)
