"""`/proxy/ui`. The page holds no data and so needs no key; the routes that it calls do."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from string import Template

from starlette.responses import HTMLResponse, Response

# They are joined into one script, in this order, so that the page is a single reply.
_SCRIPTS = ("dom.js", "server.js", "request.js", "pictures.js", "viewer.js", "report.js", "capture.js", "main.js")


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
    sources = {"style": _read("style.css"), "script": "\n".join(map(_read, _SCRIPTS))}
    html = Template(_read("page.html")).substitute(sources)
    allowed = [
        f"{kind}-src 'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
        for kind, source in sources.items()
    ]
    closed = [f"{name} 'none'" for name in ("default-src", "base-uri", "form-action", "frame-ancestors")]
    return html, "; ".join(
        [*closed, *allowed, "img-src data:", "connect-src 'self'", "require-trusted-types-for 'script'"]
    )


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
