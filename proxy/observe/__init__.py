"""Metrics, logs and traces. None of them holds a key, a prompt or an image.

The `Observer` opens a `Record` for each request, and the code that serves the request fills it in. When the request
ends, the observer turns the record into Prometheus metrics, one JSON log line and, if tracing is on, one span.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TextIO

from proxy.observe import logs
from proxy.observe.record import Record
from proxy.observe.traces import Tracer
from proxy.settings.schema import Settings


class Observer:
    """Opens a record for each request, and hands it to the metrics, the log and the tracer when the request ends."""

    def __init__(self, settings: Settings, request_log: TextIO | None) -> None:
        from proxy.observe.metrics import Metrics

        self.metrics = Metrics()
        self._request_log = logs.RequestLog(request_log) if request_log else None
        self._tracer = Tracer(settings.otlp_endpoint) if settings.otlp_endpoint else None

    @contextmanager
    def watching(self, route: str, headers: Mapping[str, str]) -> Iterator[Record]:
        record = Record.begin(route, headers.get("x-request-id"))
        end_span = self._tracer and self._tracer.start(record, headers)
        try:
            yield record
        finally:
            summary = record.summary()
            self.metrics.count(record)
            if self._request_log:
                self._request_log.write(summary)
            if end_span:
                end_span(summary)

    def close(self) -> None:
        if self._tracer:
            self._tracer.close()
