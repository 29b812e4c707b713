"""The reply of an engine's own Responses route, filtered in its own format so that it stays stored and whole."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator

from pydantic_core import to_json

from proxy.core.concurrency import in_thread_if
from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.observe.record import Record
from proxy.reply import events, stored
from proxy.reply.channel import CUT_FIELD, ReplyRules
from proxy.reply.endings import Ending, ending_of
from proxy.reply.output_items import StreamedItem, filter_item
from proxy.upstreams.client import parsed

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")
# The log and the metrics use the chat route's words on every route.
_FINISH_REASONS = {"completed": "stop", "incomplete": "length", "failed": "error", "cancelled": "abort"}


class ResponsesProcessor:
    """Filters one response."""

    def __init__(
        self,
        record: Record,
        rules: ReplyRules,
        prompt_tokens: int = 0,
        is_stored: bool = False,
        is_streamed: bool = True,
    ) -> None:
        self._record = record
        self._rules = rules
        self._is_stored = is_stored  # Its usage and its ending were counted when it was made.
        self._is_streamed = is_streamed  # The client gets the events, and not only the response that they end with.
        self._prompt_tokens = prompt_tokens  # the proxy's estimate, for a stream that it ends itself
        self._response: Json = {}
        self._items: dict[int, StreamedItem] = {}  # by their index in the output
        self._number = -1  # of the last event that was passed on
        self._ended = False

    def whole(self, content: bytes) -> bytes:
        if not isinstance(response := parsed(content), dict):
            raise ProxyError(ErrorCode.ENGINE_ERROR, "The engine's answer is not a response.")
        self._filter_response(response)
        return to_json(response)

    async def stream(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
        """Raises a failure that comes before the client has an event. After that, it ends with an error event."""
        try:
            async for batch in events.split(chunks):
                # The events that end an item or the response repeat all of its text.
                yield b"".join([await in_thread_if(len(raw) > events.LONG, self._relayed, raw) for raw in batch])
                if self._ended:
                    return
            raise events.ended_early()
        except ProxyError as error:
            if self._number < 0 or not self._is_streamed:
                raise
            self._record.error = error.code
            self._record.ending = Ending.BROKEN
            yield events.named(self._numbered(error_event(error)))

    def _relayed(self, raw: bytes) -> bytes:
        if not isinstance(event := parsed(events.data_of(raw) or b""), dict):
            return raw + b"\n\n"
        if self._ended:
            return b""
        return b"".join(events.named(self._numbered(each)) for each in self._filtered(event))

    def _numbered(self, event: Json) -> Json:
        self._number += 1
        return event | {"sequence_number": self._number}

    def _filtered(self, event: Json) -> Iterator[Json]:
        kind = event.setdefault("type", "error")
        self._ended = kind in _ENDINGS
        if isinstance(response := event.get("response"), dict):
            self._filter_response(response)
            if kind == "response.incomplete" and response.get("status") == "completed":  # It was cut at a stop.
                event["type"] = "response.completed"
            yield event
            return
        is_new = kind == "response.output_item.added"
        index = event.get("output_index", len(self._items) if is_new else len(self._items) - 1)
        item = self._items.get(index)
        if kind.endswith(".delta") and not self._is_stored:
            self._record.chunks += 1
        if (is_new or kind.endswith(".delta")) and any(each.is_cut for each in self._items.values()):
            yield from self._cut("completed")  # The engine writes on past the stop.
        elif is_new:
            self._items[index] = StreamedItem(event["item"], index, self._rules)
            yield event
        elif item:
            yield from item.filtered(event)
            if item.loops:
                self._record.cut = "loop"
                yield from self._cut("incomplete")
        else:
            yield event

    def _cut(self, status: str) -> Iterator[Json]:
        """Ends the stream here, with the events that the engine would have ended it with."""
        self._ended = True
        self._note_status(status)
        for item in self._items.values():
            yield from item.closing_events(status)
        counts = {"input_tokens": self._prompt_tokens, "output_tokens": sum(i.deltas for i in self._items.values())}
        usage = counts | {"total_tokens": sum(counts.values()), "estimated": True}
        details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        output = [item.item for item in self._items.values()]
        response = self._response | {"status": status, "output": output, "usage": usage | details}
        if status == "incomplete":
            response |= {"incomplete_details": {"reason": "max_output_tokens"}, CUT_FIELD: "loop"}
        _update_output_text(response)
        yield {"type": f"response.{status}", "response": response}

    def _filter_response(self, response: Json) -> None:
        stored.remove_note(response)
        self._response = response
        for index, item in enumerate(response.get("output") or ()):
            stop = filter_item(item, self._rules)
            if stop is not None and response.get("status") == "incomplete":
                response |= {"status": "completed", "incomplete_details": None}
                item["status"] = "completed"
            if stop in self._rules.enforced_stops:
                del response["output"][index + 1 :]
        _update_output_text(response)
        if not self._is_stored:
            self._record.note_usage(response.get("usage"))
            self._note_status(response.get("status", ""))

    def _note_status(self, status: str) -> None:
        if reason := _FINISH_REASONS.get(status):
            self._record.finish_reason, self._record.ending = reason, ending_of(reason)


def error_event(error: ProxyError) -> Json:
    return {**error.body()["error"], "type": "error", **error.body()}


def _update_output_text(response: Json) -> None:
    """LMDeploy repeats the answer in this field."""
    if "output_text" in response:
        parts = (part for item in response["output"] if item["type"] == "message" for part in item["content"])
        response["output_text"] = "".join(part.get("text", "") for part in parts)


async def events_after(stream: AsyncIterator[bytes], number: int) -> AsyncIterator[bytes]:
    async for event in events.parsed(stream):
        if event["sequence_number"] > number:
            yield events.named(event)
