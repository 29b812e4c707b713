"""What is known of one request, filled in as it goes."""

import re
import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from proxy.core.errors import ErrorCode
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig
from proxy.reply.endings import Ending

CLIENT_LEFT = 499  # nginx logs this status for a client that has disconnected.
MOST_LOGGED_SIZES = 64  # A longer line could be mixed with that of another worker.
_USABLE_ID = re.compile(r"[\w.:=/+-]{1,128}", re.ASCII)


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
    cut: str | None = None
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

    def note_forwarded(self) -> None:
        self.forwarded = self.forwarded or time.perf_counter()

    def add_ending(self, ending: Ending | None) -> None:
        """Of several answers, the first that is not complete counts."""
        if self.ending in (None, Ending.COMPLETE):
            self.ending = ending

    def note_usage(self, usage: object) -> None:
        """Takes the counts from the `usage` of an engine's reply, in the words of whichever route."""
        self.prompt_tokens = _count(usage, ["prompt_tokens"], ["input_tokens"]) or self.prompt_tokens
        self.completion_tokens = _count(usage, ["completion_tokens"], ["output_tokens"])
        self.cached_tokens = _count(usage, *_CACHED) or self.cached_tokens

    def summary(self) -> dict[str, Any]:
        seconds = {
            "duration_ms": time.perf_counter() - self.started,
            "overhead_ms": self.overhead,
            "first_token_ms": self.time_to_first_token,
        }
        values = {name: getattr(self, name) for name in _SUMMARISED} | {"fixes": sorted(self.fixes)}
        return {name: value for name, value in values.items() if value} | {
            name: round(1000 * value, 1) for name, value in seconds.items() if value is not None
        }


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
_SUMMARISED = (
    *("request_id", "route", "path", "key", "model", "upstream", "status", "error"),
    *("fixes", "would_fix", "would_refuse", "cut", "ending"),
    *("images", "image_sizes", "image_tokens_saved"),
    *("predicted_tokens", "prompt_tokens", "completion_tokens", "cached_tokens"),
)
