"""The figures that describe a worker rather than a request."""

from dataclasses import dataclass
from typing import NamedTuple


class ReplicaStatus(NamedTuple):
    """One engine, as one worker sees it."""

    model: str
    url: str
    is_healthy: bool
    open_requests: int


@dataclass(frozen=True)
class Status:
    """A worker's load at one moment. It is sampled, so that keeping it up to date costs a request nothing."""

    queued_requests: int
    bytes_in_memory: int
    bytes_spooled: int
    bytes_cached: int
    cache_overflows: int  # since the start
    replicas: list[ReplicaStatus]
    bytes_for_captures: int
    captures_written: int  # This and the next are since the start too.
    captures_dropped: int
