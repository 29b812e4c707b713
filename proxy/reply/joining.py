"""Joins the answers for the pages of a document into one chat completion, or into its chunks."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from proxy.checking import doctags, markup
from proxy.checking.comparison import INCOMPLETE
from proxy.checking.finding import Finding, PageVerdict
from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig
from proxy.core.request_options import FIELD
from proxy.reply.channel import CUT_FIELD
from proxy.reply.endings import Ending, ending_of

SEPARATOR = "\n\n---\n\n"
_REASONING = ("reasoning", "reasoning_content")
_LOOPED = "is incomplete: the model kept repeating itself"
_FENCED = re.compile(r"```\w*(.*)```", re.DOTALL)
_SHARED = ("id", "created", "model", "system_fingerprint")


@dataclass
class PageAnswer:
    """The outcome of the calls for one page. Unless the page is blank, it has either a completion or an error."""

    place: Json = field(default_factory=dict)  # This says which page it is, as the client will be told.
    completion: Json = field(default_factory=dict)
    error: ProxyError | None = None
    usage: Json = field(default_factory=dict)  # It includes an attempt that was thrown away.
    fixes: set[FixCode] = field(default_factory=set)
    attempts: int = 0
    is_blank: bool = False
    finding: Finding | None = None  # A page has one if it was compared with its print.
    turn: int = 0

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

    @property
    def finish_reason(self) -> str | None:
        return "stop" if self.is_blank else self.choice.get("finish_reason")

    @property
    def is_complete(self) -> bool:
        return ending_of(self.finish_reason) is Ending.COMPLETE

    def with_text(self, text: str) -> "PageAnswer":
        if text == self.text or not self.completion:
            return self
        choice = self.choice | {"message": {**self.choice.get("message", {}), "content": text}}
        return replace(self, completion=self.completion | {"choices": [choice]})

    def with_cost_of(self, calls: "list[PageAnswer]") -> "PageAnswer":
        usage: Json = {}
        for call in calls:
            add_usage(usage, call.usage)
        return replace(self, usage=usage, attempts=sum(call.attempts for call in calls))


class _Frame(NamedTuple):
    """What stands around the pages' texts and between them, so that the reply is one document in their format."""

    opening: str
    separator: str
    closing: str


_TEXT, _ARRAY = _Frame("", SEPARATOR, ""), _Frame("[", ",\n", "]")
_DOCTAGS = _Frame(doctags.OPENING, doctags.PAGE_BREAK, doctags.CLOSING)


class PageJoiner:
    """Takes the answers in order. The first that the model has given shows their format."""

    def __init__(self, head: Json, first: PageAnswer, page_count: int, wants_json: bool) -> None:
        """`head` has the reply's id, time and model, for a document whose pages are all blank."""
        self.entries: list[Json] = []
        self.usage: Json = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        self._head = head | {key: first.completion[key] for key in _SHARED if key in first.completion}
        self._is_lone, self._wants_json = page_count == 1, wants_json
        self._frame = _TEXT
        if wants_json or (not self._is_lone and markup.is_json(first.text) and _unfenced(first.text).startswith("[")):
            self._frame = _ARRAY
        elif not self._is_lone and doctags.is_doctags(first.text):
            self._frame = _DOCTAGS
        self._length = 0
        self._has_reasoning = False

    def add(self, answer: PageAnswer) -> Json:
        """Returns the chunk that brings the page's text and its entry."""
        lead = self._frame.separator if self.entries else self._frame.opening
        text, error = (
            _item(answer, self._wants_json) if self._frame is _ARRAY else (self._marked_text(answer), answer.error)
        )
        start = self._length + len(lead)
        self._length = start + len(text)
        self.entries.append(_entry(answer, error, start, text))
        add_usage(self.usage, answer.usage)

        thoughts = {key: thought for key in _REASONING if (thought := dig(answer.choice, "message", key))}
        gap = SEPARATOR if self._has_reasoning else ""
        self._has_reasoning |= bool(thoughts)
        delta = {key: gap + thought for key, thought in thoughts.items()} | {"content": lead + text}
        return self.chunk(delta) | {FIELD: {"page": self.entries[-1]}}

    def chunk(self, delta: Json) -> Json:
        return self._reply("chat.completion.chunk", {"delta": delta, "finish_reason": None})

    def last_chunks(self, with_usage: bool) -> list[Json]:
        last = self._reply("chat.completion.chunk", {"delta": {}, **self._ending()})
        chunks = [self.chunk({"content": self._frame.closing})] if self._frame.closing else []
        chunks.append(last | {FIELD: {"pages": self.entries}})
        if with_usage:
            chunks.append(last | {"choices": [], "usage": self.usage})
        return chunks

    def whole(self, chunks: list[Json]) -> Json:
        deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
        keys = dict.fromkeys(key for delta in deltas for key in delta)
        message = {"role": "assistant"} | {key: "".join(delta.get(key, "") for delta in deltas) for key in keys}
        message["content"] += self._frame.closing
        reply = self._reply("chat.completion", {"message": message, **self._ending()})
        return reply | {"usage": self.usage, FIELD: {"pages": self.entries}}

    def _marked_text(self, answer: PageAnswer) -> str:
        """Among other pages, a reader who sees only the text would not notice that one is lacking."""
        text = doctags.body(answer.text) if self._frame is _DOCTAGS else answer.text
        if self._is_lone or not (answer.error or answer.looped):
            return text
        what = f"could not be read: {answer.error.code}" if answer.error else _LOOPED
        mark = f"[page {answer.place['page']} {what}]"
        return "\n".join(filter(None, [text, f"<text>{mark}</text>" if self._frame is _DOCTAGS else mark]))

    def _ending(self) -> Json:
        """A client that looks no further than the finish reason must still learn that something is missing."""
        if any(entry["finish_reason"] == "error" for entry in self.entries):
            return {"finish_reason": "length", CUT_FIELD: "page_failed"}
        if any("cut" in entry for entry in self.entries):
            return {"finish_reason": "length", CUT_FIELD: "loop"}
        reasons = (entry["finish_reason"] for entry in self.entries)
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


def _unfenced(text: str) -> str:
    fenced = _FENCED.fullmatch(text.strip())
    return (fenced[1] if fenced else text).strip()


def _item(answer: PageAnswer, wants_json: bool) -> tuple[str, ProxyError | None]:
    """The array has one item a page. An answer that is not JSON is a string, or null if the client asked for JSON."""
    if answer.error or answer.is_blank:
        return "null", answer.error
    try:
        json.loads(text := _unfenced(answer.text))
    except (ValueError, RecursionError):
        if not wants_json:
            return json.dumps(answer.text, ensure_ascii=False), None
        cause = "was cut off" if answer.finish_reason == "length" else "is not JSON"
        return "null", ProxyError(ErrorCode.ENGINE_ERROR, f"The model's answer {cause}.")
    return text, None


def _judged(answer: PageAnswer, error: ProxyError | None, text: str) -> Json:
    """The places in the reasons are those in `text`, which may lack the answer's first few characters."""
    if error or answer.is_blank:
        return {"verdict": PageVerdict.FAILED if error else PageVerdict.BLANK, "reasons": []}
    finding = answer.finding or Finding([] if answer.is_complete else [INCOMPLETE])
    verdict = finding.verdict if answer.finding or finding.reasons else PageVerdict.UNCHECKED
    skipped = max(0, answer.text.find(text[:16]))
    return {"verdict": verdict, "reasons": [reason.as_json(skipped) for reason in finding.reasons]}


def _entry(answer: PageAnswer, error: ProxyError | None, start: int, text: str) -> Json:
    entry = answer.place | {
        "start": start,
        "end": start + len(text),
        "finish_reason": "error" if error and answer.finish_reason != "length" else answer.finish_reason,
        "attempts": answer.attempts,
        "fixes": sorted(answer.fixes),
        **_judged(answer, error, text),
    }
    if answer.turn:
        entry["turned"] = answer.turn
    if answer.looped:
        entry["cut"] = "loop"
    if error:
        entry["error"] = {"code": error.code.value, "message": error.message}
        if answer.text:
            entry["text"] = answer.text
    return entry
