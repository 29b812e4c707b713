"""The fields of a request's line in the log. A line stays under 4 KiB, so that those of several workers never mix."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Any

from proxy.observe.record import AGREES, Record, Retry

_MOST_RETRY_GROUPS = 8
_LONGEST_PAGE_LIST = 150  # characters
_COPIED = (
    *("request_id", "route", "path", "key", "model", "upstream", "status", "error"),
    *("would_fix", "would_refuse", "would_split", "would_send"),
    *("cut", "ending", "finish_reason", "engine_calls", "captured"),
    *("images", "image_sizes", "image_tokens_saved"),
    *("predicted_tokens", "prompt_tokens", "completion_tokens", "cached_tokens"),
)


def summary_of(record: Record) -> dict[str, Any]:
    """Leaves out the fields that are empty."""
    values = {name: getattr(record, name) for name in _COPIED}
    values |= {f"estimated_{kind}_tokens": count for kind, count in record.estimated_tokens.items()}
    values |= {
        "fixes": sorted(record.fixes),
        "retries": _retries(record.retries),
        "verdicts": _verdicts(record.verdicts),
    }
    seconds = {
        "duration_ms": time.perf_counter() - record.started,
        "overhead_ms": record.overhead,
        "first_token_ms": record.time_to_first_token,
    }
    return {name: value for name, value in values.items() if value} | {
        name: round(1000 * value, 1) for name, value in seconds.items() if value is not None
    }


def _retries(retries: Iterable[Retry]) -> list[dict[str, Any]]:
    """The pages that failed in the same way on the same replica share an entry."""
    groups: defaultdict[tuple[str, str], list[int | None]] = defaultdict(list)
    for retry in retries:
        groups[retry.cause, retry.upstream].append(retry.page)
    entries = [{"cause": cause, "upstream": upstream, **_tally(pages)} for (cause, upstream), pages in groups.items()]
    return entries[:_MOST_RETRY_GROUPS]


def _verdicts(verdicts: Iterable[tuple[int, str]]) -> dict[str, Any]:
    """A page that is not named agrees."""
    groups: defaultdict[str, list[int | None]] = defaultdict(list)
    for page, verdict in verdicts:
        groups[str(verdict)].append(None if verdict == AGREES else page)
    return {verdict: _tally(pages) for verdict, pages in groups.items()}


def _tally(pages: Collection[int | None]) -> dict[str, Any]:
    numbers = sorted(set(filter(None, pages)))
    return {"count": len(pages)} | ({"pages": _ranges(numbers)} if numbers else {})


def _ranges(numbers: list[int]) -> str:
    """Writes 3, 5, 6, 7 as "3,5-7". A list that had to be cut ends in ",..."."""
    ranges = []
    for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in run)
        ranges.append(f"{first}-{rest[-1]}" if rest else str(first))
    text = ",".join(ranges)
    return text if len(text) <= _LONGEST_PAGE_LIST else text[:_LONGEST_PAGE_LIST].rpartition(",")[0] + ",..."
