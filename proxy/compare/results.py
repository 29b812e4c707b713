"""The two outcomes of a request, and what they say of the proxy. Nothing here knows whether an answer is right."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import StrEnum, auto
from typing import Any

from proxy.core.conversation import Json
from proxy.reply.endings import Ending, ending_of

VERSION = 1  # This is the version of the JSON report.


class Result(StrEnum):
    """What the proxy made of a request, compared with the direct call."""

    CURED = auto()
    SAME = auto()
    CHANGED = auto()
    WORSE = auto()
    FAILED = auto()
    SKIPPED = auto()


MEANINGS = {
    Result.CURED: "The direct call failed or did not finish, and the proxy's got further.",
    Result.SAME: "Both gave the same text.",
    Result.CHANGED: "Both answered, with different text. Read them to see which is right.",
    Result.WORSE: "The proxy's call failed or did not finish, and the direct one got further.",
    Result.FAILED: "Both calls failed.",
    Result.SKIPPED: "It was not sent both ways, for the reason given.",
}


@dataclass
class Outcome:
    """What one call gave."""

    status: int | None = None  # It is None if no reply began.
    text: str = ""
    error: str = ""
    finish_reason: str | None = None
    seconds: float = 0

    @property
    def progress(self) -> int:
        """It is 0 for an error, 1 for an answer that was cut off, and 2 for one that ended by itself."""
        return 0 if self.error else 2 if ending_of(self.finish_reason) is Ending.COMPLETE else 1

    @property
    def headline(self) -> str:
        ending = "failed" if self.error else self.finish_reason or "no finish reason"
        return ", ".join(filter(None, [str(self.status or ""), ending, f"{self.seconds:.1f} s"]))


@dataclass
class Comparison:
    """One request. An outcome is None if that call was not made."""

    file: str
    request_id: str | None = None  # Only a capture has one.
    direct: Outcome | None = None
    proxied: Outcome | None = None
    fixes: list[str] = field(default_factory=list)
    verdicts: dict[str, Any] = field(default_factory=dict)  # These are as in the request log.
    is_doubted: bool = False  # The proxy itself has cut a loop, or found a bad page.
    notes: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.request_id} ({self.file})" if self.request_id else self.file

    @property
    def pages(self) -> str:
        """The verdicts in words, such as "8 agrees, 2 doubtful (3,7)"."""
        return ", ".join(
            f"{tally['count']} {verdict}" + (f" ({tally['pages']})" if "pages" in tally else "")
            for verdict, tally in self.verdicts.items()
        )

    @property
    def result(self) -> Result:
        direct, proxied = self.direct, self.proxied
        if not (direct and proxied):
            return Result.SKIPPED
        if direct.error and proxied.error:
            return Result.FAILED
        if proxied.progress < direct.progress:
            return Result.WORSE
        if proxied.progress > direct.progress:
            return Result.CHANGED if self.is_doubted else Result.CURED
        return Result.SAME if direct.text == proxied.text else Result.CHANGED


def counts(comparisons: Iterable[Comparison]) -> dict[Result, int]:
    found = Counter(each.result for each in comparisons)
    return {result: found[result] for result in Result}


def as_json(comparisons: list[Comparison]) -> Json:
    requests = [{"result": each.result, **asdict(each)} for each in comparisons]
    return {"version": VERSION, "counts": counts(comparisons), "requests": requests}
