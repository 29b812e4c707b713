"""Maps the coordinates in a completion or a response, whole or event by event.

An event is held back until all of its text is settled, and is then rewritten in place. So a stream keeps its events.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from proxy.core.conversation import Json
from proxy.reply.coordinates import CoordinateRules, MappedText

_ITEM_FIELDS = ("text", "arguments", "input")


class Slot(NamedTuple):
    """A place in an event that holds the model's text."""

    holder: Json
    field: str
    choice: int
    key: str  # It tells apart the texts of one choice: "content", its reasoning, and each call's arguments.
    tool: str = ""
    is_whole: bool = False  # It has all of the text, which earlier events may have brought in pieces.


class ReplyMapper:
    """Takes the events of one reply in order, and gives them back once they are mapped."""

    def __init__(self, rules: CoordinateRules) -> None:
        self.rules = rules
        self.texts: dict[tuple[int, str], MappedText] = {}
        self._held: deque[tuple[Json, list[tuple[Slot, MappedText, int, int]]]] = deque()

    @property
    def has_places(self) -> bool:
        """Whether the answer so far has anything that is to be mapped, or may be."""
        return any(text.edits or text.unsettled for text in self.texts.values() if not text.is_reasoning)

    def add(self, event: Json) -> None:
        stretches = []
        for slot in slots_in(event):
            piece, key = slot.holder[slot.field], (slot.choice, slot.key)
            if slot.is_whole and key in self.texts and self.texts[key].text not in ("", piece):
                key = (slot.choice, slot.key + piece)  # An engine can respell a call's arguments at its end.
            if key not in self.texts:
                self.texts[key] = MappedText(self.rules, slot.tool, "reasoning" in slot.key)
            text = self.texts[key]
            start = 0 if slot.is_whole else len(text.text)
            text.add("" if slot.is_whole and text.text else piece, slot.is_whole)
            stretches.append((slot, text, start, len(text.text)))
        self._held.append((event, stretches))

    def finish(self) -> None:
        for text in self.texts.values():
            text.add("", is_complete=True)

    def ready(self) -> Iterator[Json]:
        """Yields the events whose text is settled, in order."""
        while self._held and all(end <= text.settled_length for _, text, _, end in self._held[0][1]):
            event, stretches = self._held.popleft()
            for slot, text, start, end in stretches:
                slot.holder[slot.field] = text.rewritten(start, end)
            yield event


def slots_in(event: Json) -> list[Slot]:
    slots = _in_completion(event) if "choices" in event else _in_response(event)
    return [slot for slot in slots if isinstance(slot.holder.get(slot.field), str)]


def _in_completion(completion: Json) -> Iterator[Slot]:
    for choice in completion["choices"] or ():
        index, is_whole = choice.get("index", 0), "message" in choice
        message = choice.get("message") or choice.get("delta") or {}
        for field in ("reasoning", "reasoning_content", "content"):
            yield Slot(message, field, index, field, is_whole=is_whole)
        for position, call in enumerate(message.get("tool_calls") or ()):
            if isinstance(function := call.get("function"), dict):
                holder = function if function.get("arguments") else {"arguments": ""}  # The name may come first.
                key, tool = f"call {call.get('index', position)}", str(function.get("name") or "")
                yield Slot(holder, "arguments", index, key, tool, is_whole)


def _in_response(event: Json) -> Iterator[Slot]:
    response, kind, index = event.get("response") or event, event.get("type", ""), event.get("output_index", 0)
    items = [(index, event["item"])] if event.get("item") else enumerate(response.get("output") or ())
    is_whole = not kind.endswith((".added", ".delta"))
    for place, item in items:
        key = _key(item.get("type", ""), place)
        for holder in (item, *(item.get("content") or ())):
            yield from (Slot(holder, field, 0, key, item.get("name") or "", is_whole) for field in _ITEM_FIELDS)
    part = event.get("part") or {}
    key = _key(kind + part.get("type", ""), index)
    if kind:
        yield from (Slot(event, field, 0, key, is_whole=is_whole) for field in ("delta", *_ITEM_FIELDS))
    yield Slot(part, "text", 0, key, is_whole=is_whole)
    yield Slot(response, "output_text", 0, "content", is_whole=True)  # LMDeploy repeats the answer here.


def _key(kind: str, index: int) -> str:
    if "reasoning" in kind:
        return f"reasoning {index}"
    return f"call {index}" if "call" in kind else "content"
