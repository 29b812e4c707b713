"""What is known of one request, filled in as it goes."""

import re
import secrets
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from proxy.core.errors import ErrorCode
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig
from proxy.reply.endings import Ending, ending_of

CLIENT_LEFT = 499  # nginx logs this status for a client that has disconnected.
MOST_LOGGED_SIZES = 64  # A longer line could be mixed with that of another worker.
AGREES, DOUBTFUL, FAILED = "agrees", "doubtful", "failed"  # These are among the verdicts on a page.
_MOST_PAGE_SIZES = 8  # The line of a request that is split needs its room for the pages' numbers.
_USABLE_ID = re.compile(r"[\w.:=/+-]{1,128}", re.ASCII)


class Retry(NamedTuple):
    """An attempt that was followed by another."""

    cause: str  # This is an error code, or the name of what was wrong with an answer, such as `looped`.
    upstream: str
    page: int | None = None


@dataclass(slots=True)
class Record:
    """What happened to one request. Its times are readings of `time.perf_counter`."""

    route: str
    request_id: str
    started: float = field(default_factory=time.perf_counter)
    trace_headers: dict[str, str] = field(default_factory=dict)
    # This is a metric label, so it is the operator's or the engine's name for the model, never the client's.
    model: str = ""
    path: str = ""  # This is the path that the client asked for, if it matches no route.
    key: str = ""  # This is the name of the client's key, if the key has one.
    upstream: str | None = None
    status: int = CLIENT_LEFT
    error: ErrorCode | None = None
    fixes: set[FixCode] = field(default_factory=set)
    would_fix: list[str] = field(default_factory=list)
    would_refuse: ErrorCode | None = None
    would_split: int = 0  # It would have become this many calls.
    would_send: list[str] = field(default_factory=list)  # This is what `image_sizes` would have been.
    engine_calls: int = 0
    retries: list[Retry] = field(default_factory=list)
    cut: str | None = None
    finish_reason: str | None = None
    ending: Ending | None = None  # This is how the model's answer ended, if there was one.
    verdicts: list[tuple[int, str]] = field(default_factory=list)  # These are each page's number and its verdict.
    images: int = 0
    resized: list[str] = field(default_factory=list)  # each image's place, and its sizes before and after
    image_sizes: list[str] = field(default_factory=list)  # These are the newest images, resized or not.
    coordinates: str = ""  # This says the same of the image whose pixels the reply is mapped to.
    image_tokens_saved: int = 0
    predicted_tokens: int | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    likely_tokens: int = 0  # The proxy expects a prompt of about this size.
    chunks: int = 0  # The engine has streamed this many, and each is about one token.
    captured: bool = False  # It was handed over to be written to the folder of --capture.
    received: float | None = None  # The body's last byte arrived at this time.
    forwarded: float | None = None
    first_token: float | None = None

    @classmethod
    def begin(cls, route: str, offered_id: str | None) -> "Record":
        return cls(route, offered_id if offered_id and _USABLE_ID.fullmatch(offered_id) else secrets.token_hex(16))

    @property
    def overhead(self) -> float | None:
        return self.forwarded - self.received if self.forwarded and self.received else None

    @property
    def time_to_first_token(self) -> float | None:
        return self.first_token - self.received if self.first_token and self.received else None

    @property
    def has_bad_page(self) -> bool:
        return any(verdict in (DOUBTFUL, FAILED) for _, verdict in self.verdicts)

    @property
    def estimated_tokens(self) -> dict[str, int]:
        """An engine counts a stream's tokens only if it is asked to, and only if the stream reaches its end."""
        if not self.chunks:
            return {}
        prompt = {} if self.prompt_tokens else {"prompt": self.likely_tokens}
        return prompt | ({} if self.completion_tokens else {"completion": self.chunks})

    def note_forwarded(self) -> None:
        self.engine_calls += 1
        self.forwarded = self.forwarded or time.perf_counter()

    def add_ending(self, ending: Ending | None) -> None:
        """Of several answers, the first that is not complete counts."""
        if self.ending in (None, Ending.COMPLETE):
            self.ending = ending

    def add_finish_reason(self, reason: object) -> None:
        """As with endings, the first that is not complete counts. It is a metric label, so it must be a known one."""
        if reason and (not self.finish_reason or ending_of(self.finish_reason) is Ending.COMPLETE):
            self.finish_reason = "other" if ending_of(reason) is Ending.UNKNOWN else str(reason)

    def note_usage(self, usage: object) -> None:
        """Takes the counts from the `usage` of an engine's reply, in the words of whichever route."""
        self.prompt_tokens = _count(usage, ["prompt_tokens"], ["input_tokens"]) or self.prompt_tokens
        self.completion_tokens = _count(usage, ["completion_tokens"], ["output_tokens"])
        self.cached_tokens = _count(usage, *_CACHED) or self.cached_tokens

    def add_child(self, child: "Record", page: int | None = None) -> None:
        """Folds in the record of a part of the answer, such as a page. The child's retries are noted for `page`."""
        self.add_cost(child, page)
        self.fixes |= child.fixes
        self.error, self.cut = child.error or self.error, child.cut or self.cut
        self.add_ending(child.ending)
        self.add_finish_reason(child.finish_reason)
        self.verdicts += child.verdicts
        self.images += child.images
        self.image_tokens_saved += child.image_tokens_saved
        self.resized += [entry for entry in child.resized if entry not in self.resized]
        self.image_sizes = [*dict.fromkeys([*self.image_sizes, *child.image_sizes])][-_MOST_PAGE_SIZES:]

    def add_cost(self, child: "Record", page: int | None = None) -> None:
        """Folds in only the calls and the tokens, as for a child whose answer the client does not get."""
        self.engine_calls += child.engine_calls
        self.retries += [retry._replace(page=retry.page or page) for retry in child.retries]
        self.forwarded = min(filter(None, (self.forwarded, child.forwarded)), default=None)
        self.predicted_tokens = None  # It was for one prompt, and the count is now of several.
        self.prompt_tokens = (self.prompt_tokens or 0) + (child.prompt_tokens or 0)
        self.completion_tokens = (self.completion_tokens or 0) + (child.completion_tokens or 0)
        self.cached_tokens = (self.cached_tokens or 0) + (child.cached_tokens or 0)


def _count(usage: object, *paths: list[str]) -> int | None:
    for path in paths:
        if isinstance(count := dig(usage, *path), int) and count > 0:
            return count
    return None


_CACHED = (
    ["prompt_tokens_details", "cached_tokens"],
    ["input_tokens_details", "cached_tokens"],
    ["cache_read_input_tokens"],
)
