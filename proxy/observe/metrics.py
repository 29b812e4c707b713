"""Prometheus metrics. Every label comes from a fixed set or from the configuration, so clients cannot add series."""

import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from proxy.observe.record import Record
from proxy.observe.status import Status

_SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_OVERHEAD_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_FIRST_TOKEN_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    """The Prometheus metrics of one worker. `exposition` adds up those of all workers."""

    content_type = CONTENT_TYPE_LATEST

    def __init__(self, names_keys: bool = False) -> None:
        self._names_keys = names_keys
        self._registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(f"vlm_proxy_{name}", meaning, labels, registry=self._registry).labels)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> Callable[..., Histogram]:
            name = f"vlm_proxy_{name}_seconds"
            return cache(Histogram(name, meaning, ["model"], registry=self._registry, buckets=buckets).labels)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"vlm_proxy_{name}", meaning, labels, registry=self._registry, multiprocess_mode="livesum")

        def total(name: str, meaning: str) -> Counter:
            return Counter(f"vlm_proxy_{name}", meaning, registry=self._registry)

        self._requests = counter(
            "requests", "Requests, by the status that they got. 499 is a client that left", "route", "model", "status"
        )
        self._fixes = counter("fixes", "Requests that got a fix, by its code", "model", "code")
        self._refusals = counter("refusals", "Requests that ended in an error, by its code", "model", "code")
        self._would_fix = counter("observed", "Fixes and refusals that --observe-only held back", "model", "code")
        self._cuts = counter("loops_cut", "Replies that were cut for repeating themselves", "model")
        self._endings = counter(
            "endings",
            "Answers, by their ending (complete, cut, filtered, broken or unknown) and their finish reason",
            *("model", "ending", "finish_reason"),
        )
        self._calls = counter("engine_calls", "Calls to engines, with each page and each further attempt", "model")
        self._retries = counter(
            "retries",
            "Attempts that were followed by another. The cause is an error code, or a fault such as looped",
            *("model", "cause"),
        )
        self._pages = counter(
            "pages",
            "Pages of transcriptions, by their verdict: agrees, doubtful, blank, unchecked or failed",
            *("model", "verdict"),
        )
        self._used = counter(
            "tokens",
            "Tokens used. With --metrics-by-key, the key is the name of the client's. "
            "The kind is prompt, completion or cached (part of prompt). "
            "The source is engine, or estimate for a stream that the engine did not count",
            *("model", "key", "kind", "source"),
        )
        self._saved = counter("image_tokens_saved", "Image tokens saved by resizing", "model")
        self._lookups = counter("cache_lookups", "Look-ups of rendered images. The result is hit or miss", "result")
        self._tokens = counter(
            "prompt_tokens",
            "Prompt tokens of the requests that have both a prediction and a count. The kind is predicted or actual",
            *("model", "kind"),
        )
        self._overhead = histogram("overhead", "Time from the body's last byte to forwarding", _OVERHEAD_BUCKETS)
        self._first_token = histogram(
            "first_token", "Time from the body's last byte to a stream's first token", _FIRST_TOKEN_BUCKETS
        )
        self._open = gauge("open_requests", "Requests that have begun and not ended")
        self._queued = gauge("queued_requests", "Requests that wait for memory, or for an engine to read")
        self._held = gauge(
            "held_bytes", "Bytes of requests and images. The place is memory, spool, cache or capture", "place"
        )
        self._healthy = gauge("replica_healthy", "Workers that would send to the replica", "model", "upstream")
        self._busy = gauge("replica_open_requests", "Requests that the replica was chosen for", "model", "upstream")
        self._overflows = total(
            "cache_overflows",
            "Images that were rendered again and found no room in the cache. If it keeps rising, raise --cache-mib",
        )
        self._dropped = total("log_lines_dropped", "Lines of the request log that could not be written")
        self._captures = counter(
            "captures", "Requests that --capture chose. The result is written or dropped", "result"
        )
        self._counted: defaultdict[Counter, int] = defaultdict(int)
        self._replicas: set[tuple[str, str]] = set()

    def sample(self, status: Status, open_requests: int, dropped_lines: int) -> None:
        self._open.set(open_requests)
        self._queued.set(status.queued_requests)
        self._held.labels("memory").set(status.bytes_in_memory)
        self._held.labels("spool").set(status.bytes_spooled)
        self._held.labels("cache").set(status.bytes_cached)
        self._held.labels("capture").set(status.bytes_for_captures)
        totals = {
            self._overflows: status.cache_overflows,
            self._dropped: dropped_lines,
            self._captures("written"): status.captures_written,
            self._captures("dropped"): status.captures_dropped,
        }
        for counter, count in totals.items():
            counter.inc(count - self._counted[counter])
            self._counted[counter] = count
        replicas = {(replica.model, replica.url): replica for replica in status.replicas}
        for labels, replica in replicas.items():
            self._healthy.labels(*labels).set(replica.is_healthy)
            self._busy.labels(*labels).set(replica.open_requests)
        for labels in self._replicas - replicas.keys():  # A reload has removed these.
            for gauge in (self._healthy, self._busy):
                gauge.labels(*labels).set(0)
                if _SHARED_FOLDER not in os.environ:  # Series cannot be taken out of the files that workers share.
                    gauge.remove(*labels)
        self._replicas = {*replicas}

    def count_lookup(self, hit: bool) -> None:
        self._lookups("hit" if hit else "miss").inc()

    def count(self, record: Record) -> None:
        model = record.model
        self._requests(record.route, model, record.status).inc()
        for fix in record.fixes:
            self._fixes(model, fix).inc()
        for code in filter(None, [*record.would_fix, record.would_refuse]):
            self._would_fix(model, code).inc()
        if record.error:
            self._refusals(model, record.error).inc()
        if record.cut:
            self._cuts(model).inc()
        if record.ending:
            self._endings(model, record.ending, record.finish_reason or "none").inc()
        if record.engine_calls:
            self._calls(model).inc(record.engine_calls)
        for retry in record.retries:
            self._retries(model, retry.cause).inc()
        for _, verdict in record.verdicts:
            self._pages(model, verdict).inc()
        self._count_tokens(record)
        if record.overhead is not None:
            self._overhead(model).observe(record.overhead)
        if record.time_to_first_token is not None:
            self._first_token(model).observe(record.time_to_first_token)

    def _count_tokens(self, record: Record) -> None:
        model = record.model
        if record.image_tokens_saved:
            self._saved(model).inc(record.image_tokens_saved)
        if record.predicted_tokens and record.prompt_tokens:
            self._tokens(model, "predicted").inc(record.predicted_tokens)
            self._tokens(model, "actual").inc(record.prompt_tokens)
        counts = {
            "prompt": record.prompt_tokens,
            "completion": record.completion_tokens,
            "cached": record.cached_tokens,
        }
        for source, by_kind in (("engine", counts), ("estimate", record.estimated_tokens)):
            for kind, count in by_kind.items():
                if count:
                    self._used(model, record.key if self._names_keys else "", kind, source).inc(count)

    def exposition(self) -> bytes:
        if _SHARED_FOLDER not in os.environ:
            return generate_latest(self._registry)
        _forget_dead_workers()
        all_workers = CollectorRegistry()
        MultiProcessCollector(all_workers)  # type: ignore[no-untyped-call]
        return generate_latest(all_workers)


def _forget_dead_workers() -> None:
    """Otherwise the gauges of a worker that was killed and replaced would stay in the sums."""
    if os.name != "posix":  # On Windows, the signal below is not a mere question.
        return
    for path in Path(os.environ[_SHARED_FOLDER]).glob("gauge_livesum_*.db"):
        pid = int(path.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except (ProcessLookupError, PermissionError):
            with suppress(FileNotFoundError):  # Another worker was quicker.
                mark_process_dead(pid)  # type: ignore[no-untyped-call]
