"""One OpenTelemetry span per request, between the client's and the engine's. Needs the `otel` extra."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import to_json

from proxy.core.errors import ConfigError
from proxy.observe.record import Record


def require_extra() -> None:
    try:
        import opentelemetry.exporter.otlp.proto.http  # noqa: F401
    except ImportError:
        raise ConfigError("--otlp-endpoint needs the proxy to be installed with the `otel` extra") from None


class Tracer:
    """Exports a span for each request to an OTLP collector, and passes the trace context on to the engine."""

    def __init__(self, endpoint: str) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        resource = Resource.create({"service.name": "vlm-proxy"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource)
        exporter = OTLPSpanExporter(endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces")
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("vlm-proxy")

    def start(self, record: Record, headers: Mapping[str, str]) -> Callable[[dict[str, Any]], None]:
        """Starts the request's span, and returns the function that ends it."""
        from opentelemetry import propagate, trace

        parent = propagate.extract(dict(headers))
        span = self._tracer.start_span(record.route, parent, trace.SpanKind.SERVER)
        propagate.inject(record.trace_headers, trace.set_span_in_context(span, parent))

        def end(summary: dict[str, Any]) -> None:
            span.set_attributes({"http.route": record.route, "http.response.status_code": record.status})
            span.set_attributes({f"vlm_proxy.{name}": _attribute(value) for name, value in summary.items()})
            if record.status >= 500:
                span.set_status(trace.StatusCode.ERROR)
            span.end()

        return end

    def close(self) -> None:
        self._provider.shutdown()


def _attribute(value: Any) -> Any:
    """An attribute cannot hold objects, so those are written as JSON."""
    first = value[0] if isinstance(value, list) else value
    return to_json(value).decode() if isinstance(first, dict) else value
