"""The outcome of checking one page."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from proxy.core.conversation import Json
from proxy.core.page_content import Area

_LONGEST_QUOTE = 300  # characters


class PageVerdict(StrEnum):
    """How far a page's text can be trusted. These are public."""

    AGREES = auto()
    DOUBTFUL = auto()
    BLANK = auto()
    UNCHECKED = auto()
    FAILED = auto()


class Problem(StrEnum):
    """The codes of the reasons for a verdict. These are public."""

    TEXT_MISSING = auto()
    TEXT_INVENTED = auto()
    TEXT_REPEATED = auto()
    NUMBER_DIFFERS = auto()
    INCOMPLETE = auto()
    NO_EVIDENCE = auto()


@dataclass(frozen=True)
class Reason:
    """One difference between an answer and its page."""

    code: Problem
    message: str
    expected: str = ""  # The page has this text.
    area: Area | None = None  # This is a place on the page.
    span: tuple[int, int] | None = None  # This is a stretch of the answer.

    def as_json(self, skipped: int = 0) -> Json:
        """The client's text lacks this many characters of the answer's beginning."""
        reason: Json = {"code": self.code.value, "message": self.message}
        if self.expected:
            reason["expected"] = self.expected[:_LONGEST_QUOTE]
        if self.span:
            reason["start"], reason["end"] = (place - skipped for place in self.span)
        if self.area:
            reason["box"] = [round(min(1, max(0, edge)), 3) for edge in self.area]
        return reason


@dataclass
class Finding:
    """The reasons for doubt, and how much is wrong. The shares are of the page's text, and they rank attempts."""

    reasons: list[Reason] = field(default_factory=list)
    missing: float = 0
    surplus: float = 0

    @property
    def verdict(self) -> PageVerdict:
        if any(reason.code is not Problem.NO_EVIDENCE for reason in self.reasons):
            return PageVerdict.DOUBTFUL
        return PageVerdict.UNCHECKED if self.reasons else PageVerdict.AGREES

    @property
    def fault(self) -> float:
        """Of two answers with as much wrong text, the one with fewer reasons against it is the better."""
        return self.missing + self.surplus + len(self.reasons) / 1000

    def is_better_than(self, other: "Finding") -> bool:
        """An answer is never traded for one that has less of the page, however much cleaner that is."""
        return self.fault < other.fault and self.missing <= other.missing + 0.005
