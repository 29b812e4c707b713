"""Which headers cross the proxy, who may pass, and the headers that report what was changed."""

import hmac
from collections.abc import Mapping
from functools import lru_cache

from blake3 import blake3
from starlette.datastructures import Headers
from starlette.types import Scope

from proxy.core.errors import ErrorCode, ProxyError
from proxy.exchange.context import Reply
from proxy.observe.record import Record
from proxy.settings.schema import Settings

OURS = [f"x-vlm-proxy-{name}" for name in ("fixes", "images", "coordinates", "would-fix", "would-refuse")] + [
    "x-request-id"
]
_PASSED = ("traceparent", "tracestate", "baggage", "user-agent", "anthropic-version", "endpoint-load-metrics-format")
_RETURNED = ("endpoint-load-metrics", "metadata")  # The second describes embeddings that come as raw bytes.
_LONGEST_REPORT = 1024  # proxies in front of us allow 4 KiB for all headers


def from_scope(scope: Scope) -> dict[str, str]:
    """Of a header that is repeated, the first counts."""
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in reversed(scope["headers"])}


def offered_keys(received: Mapping[str, str]) -> list[str]:
    """Returns the key of an OpenAI client and that of an Anthropic client. Either can be empty."""
    scheme, _, bearer = received.get("authorization", "").partition(" ")
    return [bearer.strip() if scheme.lower() == "bearer" else "", received.get("x-api-key", "")]


def check_key(received: Mapping[str, str], settings: Settings) -> tuple[str, str]:
    """Returns the name of the client's key and the key itself. Either is empty if the proxy has none."""
    keys = settings.api_key
    if not keys:
        return "", ""
    offered = offered_keys(received)
    # Every pair is compared, so the time taken tells nothing of which key came close.
    matches = [
        (name, key)
        for name, key in (keys.items() if isinstance(keys, dict) else [("", key) for key in keys])
        for each in offered
        if hmac.compare_digest(each.encode("latin-1"), key.encode())
    ]
    if not matches:
        raise ProxyError(ErrorCode.INVALID_API_KEY, "Send the proxy's key as `Authorization: Bearer KEY`.")
    return matches[0]


@lru_cache(1024)
def owner_of(name: str, key: str) -> str:
    """Stands for a key in what engines store. A key that has a name can be replaced, and keeps what it has stored."""
    return blake3((name or key).encode(), derive_key_context="vlm-proxy owner").hexdigest(16) if key else ""


def for_engine(received: Headers, settings: Settings, record: Record) -> dict[str, str]:
    """Here the last of a repeated header counts: it is the one that the nearest proxy added."""
    headers = {name: value for name, value in received.items() if name in _PASSED or name.startswith("x-")}
    key = headers.pop("x-api-key", None)  # the Anthropic client's, which engines know only as a bearer token
    if not (settings.api_key or settings.upstream_api_key):
        headers["authorization"] = received.get("authorization") or (f"Bearer {key}" if key else "")
    plain = {name: value for name, value in headers.items() if _is_plain(value)}
    return plain | record.trace_headers | {"x-request-id": record.request_id}


def for_client(record: Record, reply: Reply | None = None) -> dict[str, str]:
    ours = {
        "x-request-id": record.request_id,
        "x-vlm-proxy-fixes": ",".join(sorted(record.fixes)),
        "x-vlm-proxy-would-fix": ",".join(record.would_fix),
        "x-vlm-proxy-would-refuse": record.would_refuse or "",
    }
    theirs = {}
    if reply:
        theirs = {name: value for name, value in reply.headers.items() if name.startswith("x-") or name in _RETURNED}
        ours |= {"x-vlm-proxy-images": _sizes(record.resized), "x-vlm-proxy-coordinates": record.coordinates}
        if reply.rest is not None:
            ours |= {"cache-control": "no-cache", "x-accel-buffering": "no"}
    return {name: value for source in (theirs, ours) for name, value in source.items() if _is_plain(value)}


def _sizes(resized: list[str]) -> str:
    entries: list[str] = []
    for entry in reversed(resized):  # if not all fit, the newest matter most
        entries.append(entry)
        if sum(map(len, entries)) + len(entries) > _LONGEST_REPORT - 16:
            entries[-1] = f"+{len(resized) - len(entries) + 1}"
            break
    return ",".join(reversed(entries))


def _is_plain(value: str) -> bool:
    return bool(value) and value.isascii() and value.isprintable()
