"""The text of a response's output items, filtered whole or event by event."""

from collections.abc import Iterator
from typing import NamedTuple

from proxy.core.conversation import Json
from proxy.reply.channel import Channel, Kind, ReplyRules


class _Shape(NamedTuple):
    kind: Kind
    events: str  # how the types of the events that carry its text begin
    key: str  # the field that holds all of its text


_SHAPES = {
    "message": _Shape(Kind.ANSWER, "response.output_text", "text"),
    "reasoning": _Shape(Kind.REASONING, "response.reasoning_text", "text"),
    "function_call": _Shape(Kind.ARGUMENTS, "response.function_call_arguments", "arguments"),
    "custom_tool_call": _Shape(Kind.ARGUMENTS, "response.custom_tool_call_input", "input"),
}


def filter_item(item: Json, rules: ReplyRules) -> str | None:
    """Filters a finished item in place, and returns the stop at which it was cut."""
    stops = [_filter_text(holder, item, rules) for holder in (item, *(item.get("content") or ()))]
    return next(filter(None, stops), None)


def _filter_text(holder: Json, item: Json, rules: ReplyRules) -> str | None:
    shape = _SHAPES.get(item.get("type", ""))
    if not shape or not isinstance(holder.get(shape.key), str):
        return None
    kind = Kind.FINISHED_REASONING if shape.kind is Kind.REASONING else shape.kind
    channel = Channel(rules, kind)
    holder[shape.key] = channel.feed(holder[shape.key], last=True)
    return channel.stop


class StreamedItem:
    """One output item while its events arrive. An item of a type that holds no text passes unchanged."""

    def __init__(self, item: Json, index: int, rules: ReplyRules) -> None:
        self.item = item
        self.deltas = 0
        self.loops = False
        self._index = index
        self._rules = rules
        self._shape = _SHAPES.get(item.get("type", ""), _Shape(Kind.ARGUMENTS, "", ""))
        self._channel = Channel(rules, self._shape.kind)
        self._text: list[str] = []
        self._last_delta: Json = {}
        self._is_done = False

    @property
    def is_cut(self) -> bool:
        return self._channel.stop is not None

    def filtered(self, event: Json) -> Iterator[Json]:
        if event["type"] == f"{self._shape.events}.delta":
            self.deltas += 1
            self.loops = self._channel.loops_with(event["delta"])
            self._last_delta = event
            self._text.append(self._channel.feed(event["delta"], last=False))
            yield event | {"delta": self._text[-1]}
            return
        if event["type"].endswith(".done"):  # These repeat the whole text.
            yield from self._held_back()
            for holder in (event, event.get("part") or {}):
                _filter_text(holder, self.item, self._rules)
        if event["type"] == "response.output_item.done":
            self.item, self._is_done = event["item"], True
            filter_item(self.item, self._rules)
        yield event

    def closing_events(self, status: str) -> Iterator[Json]:
        """The events that end the item now, unless the engine has ended it."""
        if self._is_done or not self._shape.key:
            return
        yield from self._held_back()
        text = "".join(self._text)
        place = {"item_id": self.item.get("id"), "output_index": self._index, "content_index": 0}
        content: Json = {self._shape.key: text}
        yield {"type": f"{self._shape.events}.done", **place, **content, "logprobs": []}
        if self._shape.kind is not Kind.ARGUMENTS:
            part = {"type": self._shape.events.removeprefix("response."), "text": text, "annotations": []}
            yield {"type": "response.content_part.done", **place, "part": part}
            content = {"content": [part]}
        self.item = self.item | content | {"status": status}
        yield {"type": "response.output_item.done", "output_index": self._index, "item": self.item}

    def _held_back(self) -> Iterator[Json]:
        if rest := self._channel.feed("", last=True):
            self._text.append(rest)
            no_logprobs: Json = {"logprobs": []} if "logprobs" in self._last_delta else {}
            yield self._last_delta | no_logprobs | {"delta": rest}
