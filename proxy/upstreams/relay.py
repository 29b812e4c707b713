"""An engine's reply, checked and filtered. Bytes that need no change are passed on as they came."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import TypeVar

from pydantic_core import from_json, to_json

from proxy.core.concurrency import in_thread_if
from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.discovery.state import ModelState
from proxy.observe.record import Record
from proxy.reply import events
from proxy.reply.choices import ReplyFilter
from proxy.sanitize.plan import Plan
from proxy.sanitize.prediction import Prediction

T = TypeVar("T")
_CHUNKS_AWAITED = 32
_FILTERED_IN_PLACE = 8192  # bytes; mapping this much of nothing but coordinates takes about 20 ms


class ReplyProcessor:
    """For chat and text completions. It keeps none of the plan's images, which a long stream would hold on to."""

    def __init__(self, plan: Plan, prediction: Prediction, state: ModelState, record: Record) -> None:
        self.filter = ReplyFilter(plan.reply_rules)
        self._state, self._record = state, record
        self._prediction = prediction
        self._scale = plan.coordinates and plan.coordinates[1]
        self._usage_wanted = plan.stream_options.get("include_usage")
        self._usage_throughout = not self._scale or plan.stream_options.get("continuous_usage_stats")
        self._unlimited = plan.max_tokens is None
        self._last: Json = {}
        self._chunks = self._discarded = 0
        self._begun = False  # there has been more than the role, which engines send even before a failure

    def whole(self, content: bytes) -> bytes:
        reply = self._checked(content)
        return to_json(reply) if self._apply(reply, whole=True) else content

    async def stream(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
        """Raises a failure that comes before any output. After that, it ends the stream with an error event."""
        out: list[bytes] = []
        try:
            async for batch in events.split(chunks):
                for event in batch:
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
            if not self._begun:
                raise
            self._record.error = error.code
            yield b"".join([*out, self._held_back(), events.encode(error.body()), events.encode(events.DONE)])

    def _should_leave(self) -> bool:
        """Leaving frees the GPU. But usage comes at the engine's own end, so that is awaited for a little."""
        if not self.filter.cut_short:
            return False
        self._discarded += 1
        return self.filter.looped or not self._usage_wanted or self._discarded > _CHUNKS_AWAITED

    def _filtered(self, event: bytes, data: bytes) -> bytes:
        self._last = chunk = self._checked(data, opening=not self._begun)
        self._chunks += 1
        self._begun = self._begun or any(map(_has_output, chunk.get("choices") or ()))
        changed = self._apply(chunk, whole=False)
        if self._scale and chunk.get("usage"):  # To map coordinates, the proxy asks for usage in every chunk.
            client_asked = self._usage_wanted and (self._usage_throughout or not chunk.get("choices"))
            if not client_asked:
                chunk["usage"], changed = None, True
        if not changed:
            return event + b"\n\n"
        return events.encode(chunk) if chunk.get("choices") or chunk.get("usage") else b""

    def _apply(self, reply: Json, whole: bool) -> bool:
        changed = self.filter.apply(reply, whole)
        if self.filter.looped:
            self._record.cut = "loop"
        return changed

    def _ending(self, early: bool) -> bytes:
        usage = b""
        if early and self._usage_wanted:  # the engine will never say, and clients expect the chunk
            prompt = self._record.prompt_tokens or self._prediction.likely
            counts = {"prompt_tokens": prompt, "completion_tokens": self._chunks, "total_tokens": prompt + self._chunks}
            usage = events.encode({**self._last, "choices": [], "usage": counts | {"estimated": True}})
        return self._held_back() + usage + events.encode(events.DONE)

    def _held_back(self) -> bytes:
        choices = self.filter.held_back()
        return events.encode({**self._last, "choices": choices, "usage": None}) if choices else b""

    def _checked(self, content: bytes, opening: bool = False) -> Json:
        reply = checked_completion(content)
        if failure := self._state.model.dialect.failure_in(reply, unlimited_opening=opening and self._unlimited):
            raise failure
        tokens = (reply.get("usage") or {}).get("prompt_tokens")
        if isinstance(tokens, int) and tokens > 0 and self._record.prompt_tokens is None:
            self._record.prompt_tokens = tokens
            agree = self._prediction.compare(self._state, tokens, decides_coordinates=bool(self._scale))
            if self._prediction.is_whole:
                self.filter.rescale(self._scale if agree else None)
        if reply.get("usage"):
            self._record.note_usage(reply["usage"])
        return reply


async def run_filter(function: Callable[[bytes], T], content: bytes) -> T:
    """Filters a reply or one of its events, in a thread if it is long."""
    return await in_thread_if(len(content) > _FILTERED_IN_PLACE, function, content)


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
