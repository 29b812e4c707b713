"""Which headers cross the proxy, who may pass, and the headers that report what was changed."""

import hmac
from collections.abc import Mapping

from proxy.errors import ErrorCode, ProxyError
from proxy.service import Reply
from proxy.settings import Settings

_TRACING = ("traceparent", "tracestate", "baggage", "user-agent")
_LONGEST_REPORT = 1024  # proxies in front of us allow 4 KiB for all headers


def for_engine(received: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """Checks the client's key, and picks the headers to forward."""
    authorization = received.get("authorization", "")
    if settings.api_key:
        scheme, _, key = authorization.partition(" ")
        if not (
            hmac.compare_digest(key.strip().encode("latin-1"), settings.api_key.encode()) and scheme.lower() == "bearer"
        ):
            raise ProxyError(ErrorCode.INVALID_API_KEY, "Send the proxy's key as `Authorization: Bearer KEY`.")
    has_own_keys = bool(settings.api_key or settings.upstream_api_key)
    wanted = _TRACING if has_own_keys else (*_TRACING, "authorization")
    return {
        name: value
        for name, value in received.items()
        if (name in wanted or (name.startswith("x-") and not (has_own_keys and name == "x-api-key")))
        and _is_plain(value)
    }


def for_client(reply: Reply) -> dict[str, str]:
    headers = {name: value for name, value in reply.headers.items() if name.startswith("x-") and _is_plain(value)}
    if reply.fixes:
        headers["x-vlm-proxy-fixes"] = ",".join(sorted({fix.code for fix in reply.fixes}))
    if reply.resized:
        entries: list[str] = []
        for path, received, sent in reversed(reply.resized):  # if not all fit, the newest matter most
            entries.append(f"{path}={received}->{sent}")
            if sum(map(len, entries)) + len(entries) > _LONGEST_REPORT - 16:
                entries[-1] = f"+{len(reply.resized) - len(entries) + 1}"
                break
        headers["x-vlm-proxy-images"] = ",".join(reversed(entries))
    if reply.rest is not None:
        headers |= {"cache-control": "no-cache", "x-accel-buffering": "no"}
    return headers


def _is_plain(value: str) -> bool:
    return value.isascii() and value.isprintable()
