"""Joins the answers for the pages of a document into one chat completion, or into its chunks."""

import json
from dataclasses import dataclass, field

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig
from proxy.core.request_options import FIELD
from proxy.reply.channel import CUT_FIELD

SEPARATOR = "\n\n---\n\n"
_REASONING = ("reasoning", "reasoning_content")
_SHARED = ("id", "created", "model", "system_fingerprint")


@dataclass
class PageAnswer:
    """The outcome of the calls for one page. It has either a completion or an error."""

    place: Json = field(default_factory=dict)  # This says which page it is, as the client will be told.
    completion: Json = field(default_factory=dict)
    error: ProxyError | None = None
    usage: Json = field(default_factory=dict)  # It includes an attempt that was thrown away.
    fixes: set[FixCode] = field(default_factory=set)
    attempts: int = 0

    @property
    def choice(self) -> Json:
        choices: list[Json] = self.completion.get("choices") or [{}]
        return choices[0]

    @property
    def looped(self) -> bool:
        return self.choice.get(CUT_FIELD) == "loop"

    @property
    def text(self) -> str:
        return dig(self.choice, "message", "content") or dig(self.choice, "message", "refusal") or ""


class PageJoiner:
    """Takes the answers in order. With `as_array` each is JSON, and the reply is an array of them."""

    def __init__(self, first_completion: Json, as_array: bool) -> None:
        self._head = {key: first_completion[key] for key in _SHARED if key in first_completion}
        self._as_array = as_array
        self._entries: list[Json] = []
        self._length = 0
        self._has_reasoning = False
        self.usage: Json = {}

    def add(self, answer: PageAnswer) -> Json:
        """Returns the text that the page adds to the reply, as the delta of a chunk."""
        lead = self._lead(answer)
        text, error = self._item(answer) if self._as_array else (_marked_text(answer), answer.error)
        start = self._length + len(lead)
        self._length = start + len(text)
        self._entries.append(_entry(answer, error, start, self._length))
        add_usage(self.usage, answer.usage)

        thoughts = {key: thought for key in _REASONING if (thought := dig(answer.choice, "message", key))}
        gap = SEPARATOR if self._has_reasoning else ""
        self._has_reasoning |= bool(thoughts)
        return {key: gap + thought for key, thought in thoughts.items()} | {"content": lead + text}

    def chunk(self, delta: Json) -> Json:
        return self._reply("chat.completion.chunk", {"delta": delta, "finish_reason": None})

    def last_chunks(self, with_usage: bool) -> list[Json]:
        last = self._reply("chat.completion.chunk", {"delta": {}, **self._ending()})
        chunks = [self.chunk({"content": "]"})] if self._as_array else []
        chunks.append(last | {FIELD: {"pages": self._entries}})
        if with_usage:
            chunks.append(last | {"choices": [], "usage": self.usage})
        return chunks

    def whole(self, deltas: list[Json]) -> Json:
        keys = dict.fromkeys(key for delta in deltas for key in delta)
        message = {"role": "assistant"} | {key: "".join(delta.get(key, "") for delta in deltas) for key in keys}
        if self._as_array:
            message["content"] += "]"
        reply = self._reply("chat.completion", {"message": message, **self._ending()})
        return reply | {"usage": self.usage, FIELD: {"pages": self._entries}}

    def _lead(self, answer: PageAnswer) -> str:
        if self._as_array:
            return ",\n" if self._entries else "["
        if not self._entries:
            return ""
        continues_an_image = (dig(answer.place, "slice", "number") or 1) > 1
        return "\n" if continues_an_image else SEPARATOR

    def _item(self, answer: PageAnswer) -> tuple[str, ProxyError | None]:
        """A page without valid JSON is null, so that the array still parses and keeps one item a page."""
        if answer.error:
            return "null", answer.error
        try:
            json.loads(answer.text)
        except (ValueError, RecursionError):
            cause = "was cut off" if answer.choice.get("finish_reason") == "length" else "is not JSON"
            return "null", ProxyError(ErrorCode.ENGINE_ERROR, f"The model's answer {cause}.")
        return answer.text.strip(), None

    def _ending(self) -> Json:
        """A client that looks no further than the finish reason must still learn that something is missing."""
        if any(entry["finish_reason"] == "error" for entry in self._entries):
            return {"finish_reason": "length", CUT_FIELD: "page_failed"}
        if any("cut" in entry for entry in self._entries):
            return {"finish_reason": "length", CUT_FIELD: "loop"}
        reasons = (entry["finish_reason"] for entry in self._entries)
        return {"finish_reason": next((reason for reason in reasons if reason != "stop"), "stop")}

    def _reply(self, kind: str, choice: Json) -> Json:
        return self._head | {"object": kind, "choices": [{"index": 0, **choice, "logprobs": None}]}


def add_usage(total: Json, usage: Json) -> None:
    """Adds the counts of `usage` to `total`, those in its details included."""
    for key, value in usage.items():
        if isinstance(value, dict):
            total[key] = total.get(key) or {}
            add_usage(total[key], value)
        elif type(value) is int:
            total[key] = (total.get(key) or 0) + value
        elif total.get(key) is None:
            total[key] = value


def _marked_text(answer: PageAnswer) -> str:
    name = f"page {answer.place['page']}"
    if "slice" in answer.place:
        name = f"slice {answer.place['slice']['number']} of {name}"
    if answer.error:
        return f"[{name} could not be read: {answer.error.code}]"
    if answer.looped:
        return f"{answer.text}\n[{name} is incomplete: the model kept repeating itself]"
    return answer.text


def _entry(answer: PageAnswer, error: ProxyError | None, start: int, end: int) -> Json:
    finish = answer.choice.get("finish_reason")
    entry = answer.place | {
        "start": start,
        "end": end,
        "finish_reason": "error" if error and finish != "length" else finish,
        "attempts": answer.attempts,
        "fixes": sorted(answer.fixes),
    }
    if answer.looped:
        entry["cut"] = "loop"
    if error:
        entry["error"] = {"code": error.code.value, "message": error.message}
        if answer.text:
            entry["text"] = answer.text
    return entry
