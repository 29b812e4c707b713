"""`/proxy/ui`. The page holds no data and so needs no key; the routes that it calls do."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from starlette.responses import HTMLResponse, Response


def page() -> Response:
    html, policy = _loaded()
    headers = {
        "content-security-policy": policy,
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
        "cache-control": "no-cache",
    }
    return HTMLResponse(html, headers=headers)


@cache
def _loaded() -> tuple[str, str]:
    """The page, and a policy under which only its own script and style run and no string can become markup."""
    html = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    allowed = [
        f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
        for tag, source in re.findall(r"<(script|style)>(.*?)</\1>", html, re.DOTALL)
    ]
    closed = [f"{name} 'none'" for name in ("default-src", "base-uri", "form-action", "frame-ancestors")]
    return html, "; ".join(
        [*closed, *allowed, "img-src data:", "connect-src 'self'", "require-trusted-types-for 'script'"]
    )
