"""Prometheus metrics. Every label comes from a fixed set or from the configuration, so clients cannot add series."""

import os
from collections.abc import Callable
from functools import cache

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from proxy.observe.record import Record

_OVERHEAD_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_FIRST_TOKEN_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    """The Prometheus counters and histograms of one worker. `exposition` adds up those of all workers."""

    content_type = CONTENT_TYPE_LATEST

    def __init__(self) -> None:
        self._registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
            return cache(Counter(f"vlm_proxy_{name}", meaning, labels, registry=self._registry).labels)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> Callable[..., Histogram]:
            name = f"vlm_proxy_{name}_seconds"
            return cache(Histogram(name, meaning, ["model"], registry=self._registry, buckets=buckets).labels)

        self._requests = counter("requests", "Requests, by the status that they got", "route", "model", "status")
        self._fixes = counter("fixes", "Requests that got a fix", "model", "code")
        self._refusals = counter("refusals", "Requests that ended in an error", "model", "code")
        self._would_fix = counter("observed", "Fixes and refusals that observe-only mode held back", "model", "code")
        self._cuts = counter("loops_cut", "Replies that were cut for repeating themselves", "model")
        self._saved = counter("image_tokens_saved", "Image tokens saved by resizing", "model")
        self._lookups = counter("cache_lookups", "Look-ups of rendered images", "result")
        self._tokens = counter("prompt_tokens", "Of requests with both a prediction and a count", "model", "kind")
        self._overhead = histogram("overhead", "From the body's last byte to forwarding", _OVERHEAD_BUCKETS)
        self._first_token = histogram(
            "first_token", "From the body's last byte to a stream's first token", _FIRST_TOKEN_BUCKETS
        )

    def count_lookup(self, hit: bool) -> None:
        self._lookups("hit" if hit else "miss").inc()

    def count(self, record: Record) -> None:
        model = record.model
        self._requests(record.route, model, record.status).inc()
        for code in record.fixes:
            self._fixes(model, code).inc()
        for code in filter(None, [*record.would_fix, record.would_refuse]):
            self._would_fix(model, code).inc()
        if record.error:
            self._refusals(model, record.error).inc()
        if record.cut:
            self._cuts(model).inc()
        if record.image_tokens_saved:
            self._saved(model).inc(record.image_tokens_saved)
        if record.predicted_tokens and record.prompt_tokens:
            self._tokens(model, "predicted").inc(record.predicted_tokens)
            self._tokens(model, "actual").inc(record.prompt_tokens)
        if record.overhead is not None:
            self._overhead(model).observe(record.overhead)
        if record.time_to_first_token is not None:
            self._first_token(model).observe(record.time_to_first_token)

    def exposition(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        all_workers = CollectorRegistry()
        MultiProcessCollector(all_workers)  # type: ignore[no-untyped-call]
        return generate_latest(all_workers)
