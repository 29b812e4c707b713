"""A channel is one run of the model's text: its answer, its reasoning, or the arguments of one tool call.

Every reply format is filtered channel by channel, under the same rules.
"""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import lru_cache

from proxy.checking.markup import Overrun
from proxy.core.escaping import BREAK, escape
from proxy.core.fixes import FixCode
from proxy.reply.loops import LoopDetector
from proxy.reply.text import Replacer, StopMatcher

CUT_FIELD = "vlm_proxy_cut"


class Kind(Enum):
    """What a channel holds."""

    ANSWER = auto()
    REASONING = auto()
    FINISHED_REASONING = auto()  # It is not cut: that would save no time, and an answer may follow it.
    ARGUMENTS = auto()


@dataclass
class ReplyRules:
    """What is to be done to the text of one reply."""

    end_of_turn: list[str] = field(default_factory=list)
    keeps_end_of_turn: bool = False  # The client asked for both stops and special tokens to stay in the text.
    added_stop_ids: dict[str, int] = field(default_factory=dict)  # The proxy sent these tokens as strings too.
    enforced_stops: list[str] = field(default_factory=list)
    keeps_stop: bool = False  # The client asked for its own stop to stay in the text.
    escaped: list[str] = field(default_factory=list)
    hidden_tokens: list[str] = field(default_factory=list)  # The engine would have skipped them, but for the proxy.
    wrappers: list[str] = field(default_factory=list)
    changes: set[FixCode] = field(default_factory=set)  # The channels add to it, once they have made such a change.
    loop_chars: int | None = None
    most_letters: int | None = None  # An answer with more than these has outrun the page that it transcribes.
    engine_cuts_loops: bool = False  # Its finish reason "repetition" is not one that the client has asked for.
    is_chat: bool = True  # Otherwise the reply is a text completion.
    choices: int = 1


class Channel:
    """Filters text that arrives in pieces: it is cut at a stop, and escaped tokens become the client's again."""

    def __init__(self, rules: ReplyRules, kind: Kind) -> None:
        stops: list[str] = []
        if kind in (Kind.ANSWER, Kind.REASONING):
            stops += rules.end_of_turn
        if kind is Kind.ANSWER:
            stops += rules.enforced_stops
        kept = rules.enforced_stops if rules.keeps_stop else []
        self._cutter = StopMatcher(stops, stops if rules.keeps_end_of_turn else kept)
        self._loop = LoopDetector(rules.loop_chars) if rules.loop_chars else None
        self._overrun = Overrun(rules.most_letters) if rules.most_letters and kind is Kind.ANSWER else None
        self._changes = rules.changes
        self._rewriters: list[tuple[Replacer, FixCode | None]] = []
        if rules.hidden_tokens:
            self._rewriters.append((Replacer(dict.fromkeys(rules.hidden_tokens, "")), None))
        if rules.escaped:
            self._rewriters.append((Replacer(_originals(rules.escaped)), None))
        if rules.wrappers:
            self._rewriters.append((Replacer(dict.fromkeys(rules.wrappers, "")), FixCode.WRAPPERS_STRIPPED))
        self._needles = (*stops, *rules.hidden_tokens, *_originals(rules.escaped), *rules.wrappers)
        self._loops = False

    @property
    def stop(self) -> str | None:
        """The stop at which the text was cut, if it was."""
        return self._cutter.found

    def loops_with(self, piece: str) -> bool:
        """Whether the text has become a loop with this piece. Until then, each piece is to be shown once."""
        self._loops = self._loops or bool(piece and self._loop and self._loop.feed(piece))
        self._loops = self._loops or bool(self._overrun and self._overrun.feed(piece))
        return self._loops

    def is_plain(self, piece: str) -> bool:
        """Whether no filter could change the piece or hold any of it back, provided that none holds anything now."""
        return not _beginnings(self._needles).search(piece)

    def feed(self, piece: str, last: bool) -> str:
        """Returns what can be passed on. With `last`, nothing is held back."""
        text = self._cutter.feed(piece, last)
        for rewriter, code in self._rewriters:
            text = rewriter.feed(text, last or self.stop is not None)
            if code and rewriter.has_rewritten:
                self._changes.add(code)
        return text


@lru_cache(32)
def _beginnings(needles: tuple[str, ...]) -> re.Pattern[str]:
    """Finds the first two characters of any needle, or its first at the end of the text."""
    beginnings = {re.escape(needle[0]) + rf"(?:{re.escape(needle[1:2])}|\Z)" for needle in needles}
    return re.compile("|".join(beginnings) or "(?!)")


def _originals(tokens: list[str]) -> dict[str, str]:
    """Each token by its escaped spelling, both as it is and as JSON escapes it."""
    spellings = {escape(token): token for token in tokens}
    return spellings | {key.replace(BREAK, "\\u200b"): token for key, token in spellings.items()}
