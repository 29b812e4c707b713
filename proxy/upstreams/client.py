"""HTTP to an engine."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from functools import lru_cache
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
_PIECE = 1 << 18  # bytes
_url = lru_cache(256)(httpx.URL)  # parsing one costs a twentieth of a whole request


class Unreachable(ProxyError):
    """The request was not sent, so another replica may have it."""

    def __init__(self, reason: str) -> None:
        super().__init__(ErrorCode.ENGINE_UNAVAILABLE, f"The engine is down or still loading ({reason}).")


def transport() -> httpx.AsyncBaseTransport:
    """Bare, since a client would keep one user's cookies for the next. httpx's own pool fails under load."""
    return AiohttpTransport(limits=httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_SECONDS))


class EngineClient:
    def __init__(self, root: str, key: str | None, transport: httpx.AsyncBaseTransport) -> None:
        self.root = root
        self._key = {"authorization": f"Bearer {key}"} if key else {}
        self._transport = transport

    async def open(
        self, path: str, headers: Mapping[str, str], body: bytes | None, patience: float, method: str = "POST"
    ) -> httpx.Response:
        """A response whose body is still to be read. Closing it early is what makes an engine stop generating."""
        described = {"content-type": "application/json", "content-length": str(len(body))} if body else {}
        request = httpx.Request(
            method,
            _url(self.root + path),
            headers={**described, **headers, **self._key},
            content=_in_pieces(body) if body and len(body) > _PIECE else body,
            extensions={"timeout": {"connect": _CONNECT_SECONDS, "read": patience}},
        )
        del body  # the answer may take minutes, and what has been sent need not be kept for them
        with _connection_errors():
            # The transport's own clock starts only when all is sent, which an engine that does not read prevents.
            async with asyncio.timeout(_CONNECT_SECONDS + patience):
                return await self._transport.handle_async_request(request)

    async def ask(self, path: str, headers: Mapping[str, str], body: Json | None = None) -> tuple[int, Any]:
        try:
            content, method = (None, "GET") if body is None else (to_json(body), "POST")
            response = await self.open(path, headers, content, _QUESTION_SECONDS, method)
            return response.status_code, parsed(await read(response))
        except Unreachable:
            raise
        except ProxyError:  # a question is not yet the request
            raise Unreachable("it does not answer") from None


async def read(response: httpx.Response) -> bytes:
    async with aclosing(response):
        with _connection_errors():
            return b"".join([chunk async for chunk in _content(response)])


async def chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    with _connection_errors():
        async for chunk in _content(response):
            yield chunk


def parsed(content: bytes) -> Any:
    """JSON, or else the text."""
    try:
        return from_json(content)
    except ValueError:
        return content.decode(errors="replace")


def _content(response: httpx.Response) -> AsyncIterable[bytes]:
    """httpx's decoding costs time on every chunk, even with nothing to decode."""
    assert isinstance(response.stream, httpx.AsyncByteStream)
    return response.aiter_bytes() if "content-encoding" in response.headers else response.stream


async def _in_pieces(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), _PIECE):
        yield body[start : start + _PIECE]


@contextmanager
def _connection_errors() -> Iterator[None]:
    try:
        yield
    except (httpx.HTTPError, aiohttp.ClientError, OSError) as error:
        if isinstance(error, httpx.ConnectTimeout) or isinstance(error.__cause__, aiohttp.ClientConnectorError):
            raise Unreachable("no connection") from None
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            raise ProxyError(
                ErrorCode.ENGINE_TIMEOUT, "The engine stayed silent for too long (--engine-timeout)."
            ) from None
        raise ProxyError(ErrorCode.ENGINE_UNAVAILABLE, "The connection to the engine broke.") from None
