"""Whether a request gets another attempt, and which. It depends only on the failures so far and on the replicas.

Every rule comes down to one question: may the engine have begun the work, and may the request have harmed it?
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Protocol

from proxy.core.errors import ErrorCode, ProxyError
from proxy.discovery.limits import Limits
from proxy.engines.failures import EngineError, Limit
from proxy.upstreams.client import ConnectionBroke, Unreachable

MOST_CALLS = 6  # This is the cap on all calls to engines, whatever their causes.
MOST_SERVER_ERRORS = 3
PAGE_PAUSE_SECONDS = 1.0  # A page waits this long for an engine that is busy or down.


class Replica(Protocol):
    """What the policy knows of a replica."""

    @property
    def is_usable(self) -> bool: ...
    @property
    def context_length(self) -> int | None: ...


class Verdict(Enum):
    """A reason to try again that is no error."""

    SQUEEZED = auto()  # The request had to give something up to fit the replica's context. It has not been sent.
    LOOPED = auto()


@dataclass(frozen=True)
class Attempt:
    """Where and how a request is tried."""

    replica: int = 0  # This is an index into the replicas, which are in their order of preference.
    limits: Limits | None = None  # None stands for those that are in force on the replica.
    new_connection: bool = False
    is_warmer: bool = False  # It is sampled at a slightly higher temperature.
    pause: float = 0


@dataclass(frozen=True)
class Failure:
    """An attempt, and what went wrong."""

    attempt: Attempt
    cause: ProxyError | Verdict
    was_sent: bool = True
    stricter: Limits | None = None  # The error shows that the request should have been planned under these.
    fallback: Limits | None = None  # Under these, it gives up something that the proxy could not check.

    @property
    def is_server_error(self) -> bool:
        """Whether the engine answered 500 or 503, or the like, before any output."""
        return isinstance(self.cause, EngineError) and self.cause.status >= 500


def next_attempt(history: Sequence[Failure], replicas: Sequence[Replica], is_page: bool = False) -> Attempt | None:
    """Returns None if the last failure is final."""
    calls = [failure for failure in history if failure.was_sent]
    if len(calls) >= MOST_CALLS or sum(call.is_server_error for call in calls) >= MOST_SERVER_ERRORS:
        return None
    attempt = _after(history, replicas)
    return attempt or (_for_page(history) if is_page else None)


def spare_calls(made: int, first_parts: int) -> int:
    """Returns how many more calls a page may take. The parts that its print needed from the start count as one."""
    return max(0, MOST_CALLS - (made - first_parts + 1))


def _after(history: Sequence[Failure], replicas: Sequence[Replica]) -> Attempt | None:
    *earlier, last = history
    cause, again, others = last.cause, replace(last.attempt, pause=0), _untried(history, replicas)
    usable = [index for index in others if replicas[index].is_usable]

    def elsewhere(candidates: list[int]) -> Attempt | None:
        return Attempt(candidates[0], is_warmer=again.is_warmer) if candidates else None

    context = (last.stricter and last.stricter.context) or replicas[again.replica].context_length or 0
    if cause is Verdict.SQUEEZED or _has_code(cause, ErrorCode.CONTEXT_LENGTH_EXCEEDED):
        larger = [index for index in usable if context and (replicas[index].context_length or 0) > context]
        if larger:
            return elsewhere(sorted(larger, key=lambda index: -(replicas[index].context_length or 0)))
    if isinstance(cause, Verdict):
        return None
    if isinstance(cause, ConnectionBroke):
        return replace(again, new_connection=True) if cause.was_idle else None
    # Only the replica that made a response has stored it, and an adapter may be loaded on some replicas only.
    is_unknown_response = cause.code is ErrorCode.NOT_FOUND and cause.param == "response_id"
    is_unlisted = cause.code is ErrorCode.MODEL_NOT_FOUND and not last.was_sent
    if isinstance(cause, Unreachable) or is_unknown_response or is_unlisted:
        return elsewhere(others)
    # A passing fault is no reason to shrink or refuse a request, as a shorter context might.
    as_long = [index for index in usable if (replicas[index].context_length or context) >= context]
    if isinstance(cause, EngineError) and cause.is_busy:
        return elsewhere(as_long)
    # This also cures vLLM, which fails once on an image from a request that it has just refused.
    if last.is_server_error and last.was_sent and not (earlier and earlier[-1].is_server_error):
        return elsewhere(as_long) or again
    # Each kind of limit is corrected once. An engine that names it again would go on for ever.
    corrected = [
        _limit_named(failure) for failure in earlier if failure.stricter and failure.attempt.replica == again.replica
    ]
    limits = (last.stricter if _limit_named(last) not in corrected else None) or last.fallback
    return replace(again, limits=limits) if limits else None


def _untried(history: Sequence[Failure], replicas: Sequence[Replica]) -> list[int]:
    """A request that has broken a connection may have killed that engine, so it is offered to no other."""
    if any(isinstance(failure.cause, ConnectionBroke) for failure in history):
        return []
    tried = {failure.attempt.replica for failure in history if failure.cause is not Verdict.SQUEEZED}
    return [index for index in range(len(replicas)) if index not in tried and index != history[-1].attempt.replica]


def _for_page(history: Sequence[Failure]) -> Attempt | None:
    """A client cannot ask for one page again. So a page that has had only one call gets a second, even after output."""
    last = history[-1]
    if sum(failure.was_sent for failure in history) > 1 or any(failure.attempt.pause for failure in history):
        return None
    if last.cause is Verdict.LOOPED:
        return replace(last.attempt, is_warmer=True)
    if isinstance(last.cause, ProxyError) and (last.cause.status >= 500 or last.cause.status == 429):
        return replace(last.attempt, pause=PAGE_PAUSE_SECONDS)
    return None


def _limit_named(failure: Failure) -> Limit | None:
    return failure.cause.reported.kind if isinstance(failure.cause, EngineError) and failure.cause.reported else None


def _has_code(cause: ProxyError | Verdict, code: ErrorCode) -> bool:
    return isinstance(cause, ProxyError) and cause.code is code
