"""Metrics, logs and traces. None of them holds a key, a prompt or an image.

The `Observer` opens a `Record` for each request, and the code that serves the request fills it in. When the request
ends, the observer turns the record into Prometheus metrics, one JSON log line and, if tracing is on, one span.
The gauges come from a `Status`, which is sampled.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TextIO

from proxy.observe import logs
from proxy.observe.record import Record
from proxy.observe.status import Status
from proxy.observe.summary import summary_of
from proxy.observe.traces import Tracer
from proxy.settings.schema import Settings

_FLUSH_SECONDS = 2.0


class Observer:
    """Opens a record for each request, and hands it to the metrics, the log and the tracer when the request ends."""

    def __init__(self, settings: Settings, request_log: TextIO | None) -> None:
        from proxy.observe.metrics import Metrics

        self.metrics = Metrics(settings.metrics_by_key)
        self.open_requests = 0
        self._request_log = logs.RequestLog(request_log) if request_log else None
        self._tracer = Tracer(settings.otlp_endpoint) if settings.otlp_endpoint else None

    @contextmanager
    def watching(self, route: str, headers: Mapping[str, str]) -> Iterator[Record]:
        record = Record.begin(route, headers.get("x-request-id"))
        end_span = self._tracer and self._tracer.start(record, headers)
        self.open_requests += 1
        try:
            yield record
        finally:
            self.open_requests -= 1
            summary = summary_of(record)
            self.metrics.count(record)
            if self._request_log:
                self._request_log.write(summary)
            if end_span:
                end_span(summary)

    def sample(self, status: Status) -> None:
        self.metrics.sample(status, self.open_requests, self._request_log.writer.dropped if self._request_log else 0)

    def close(self) -> None:
        if self._request_log:
            self._request_log.writer.flush(_FLUSH_SECONDS)
        if self._tracer:
            self._tracer.close()
