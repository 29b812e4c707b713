"""HTTP to the engine."""

from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport
from pydantic_core import from_json, to_json

from proxy.conversation import Json
from proxy.errors import ErrorCode, ProxyError

_CONNECT_SECONDS = 5.0
_QUESTION_SECONDS = 60.0
_KEEP_ALIVE_SECONDS = 4.0  # both engines close an idle connection after 5 s


class Unreachable(ProxyError):
    def __init__(self, reason: str) -> None:
        super().__init__(ErrorCode.ENGINE_UNAVAILABLE, f"The engine is down or still loading ({reason}).")


class EngineClient:
    def __init__(self, root: str, key: str | None) -> None:
        self.root = root
        self._key = {"authorization": f"Bearer {key}"} if key else {}
        # The bare transport: a client would keep one user's cookies for the next. httpx's own pool fails under load.
        self._transport = AiohttpTransport(
            limits=httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS)
        )

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def open(
        self, path: str, headers: Mapping[str, str], body: bytes | None = None, patience: float | None = None
    ) -> httpx.Response:
        """A response whose body is still to be read. Closing it early is what makes an engine stop generating."""
        request = httpx.Request(
            "GET" if body is None else "POST",
            self.root + path,
            headers={**headers, **self._key, **({} if body is None else {"content-type": "application/json"})},
            content=body,
            extensions={"timeout": {"connect": _CONNECT_SECONDS, "read": patience}},
        )
        with connection_errors():
            return await self._transport.handle_async_request(request)

    async def ask(self, path: str, headers: Mapping[str, str], body: Json | None = None) -> tuple[int, Any]:
        response = await self.open(path, headers, None if body is None else to_json(body), _QUESTION_SECONDS)
        return response.status_code, parsed(await read(response))


async def read(response: httpx.Response) -> bytes:
    async with aclosing(response):
        with connection_errors():
            return await response.aread()


def parsed(content: bytes) -> Any:
    """JSON, or else the text."""
    try:
        return from_json(content)
    except ValueError:
        return content.decode(errors="replace")


@contextmanager
def connection_errors() -> Iterator[None]:
    try:
        yield
    except httpx.TimeoutException:
        raise Unreachable("no answer in time") from None
    except (httpx.HTTPError, aiohttp.ClientError, OSError):
        raise Unreachable("the connection failed") from None
