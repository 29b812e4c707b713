"""What is known of one page. It is a line of a journal, and of pages.jsonl."""

import json
from dataclasses import asdict, dataclass, field

from proxy.core.conversation import Json

VERSION = 1
VERDICTS = ("agrees", "blank", "unchecked", "doubtful", "failed")  # from the best to the worst


@dataclass(frozen=True, kw_only=True)
class Page:
    """Keys may be added within a version, but none renamed."""

    version: int = VERSION
    file: str  # This is the file's path within the folder that holds all the inputs.
    page: int = 1
    pages: int | None = None  # A file that could not be opened has None here, and one page that has failed.
    verdict: str = "failed"
    reasons: list[Json] = field(default_factory=list)  # Their `start` and `end` are offsets into `text`.
    error: Json | None = None
    text: str = ""  # This is the model's answer, as it was written.
    format: str = "text"  # It may also be "doctags" or "boxes", as in a profile's `page_prompts`.
    turned: int = 0
    attempts: int = 0
    fixes: list[str] = field(default_factory=list)
    source: str  # This is the file's absolute path.
    sha256: str = ""
    model: str  # This and the prompt are empty for an Office file, which needs no model.
    prompt: str

    @property
    def needs_review(self) -> bool:
        return self.verdict in ("doubtful", "failed")

    @property
    def problems(self) -> list[Json]:
        return [self.error] if self.error else self.reasons

    def line(self) -> str:
        return json.dumps(asdict(self))
