"""The HTTP client through which the proxy calls its engines."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import aiohttp
import httpx
from pydantic_core import from_json
from yarl import URL

from proxy.core import inline_files
from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.inline_files import JsonSegments

_CONNECT_SECONDS = 5.0
_QUERY_TIMEOUT = 60.0
_QUERY_TRIES = 2
_KEEP_ALIVE_SECONDS = 4.0  # both engines close an idle connection after 5 s
_FAILURES = (aiohttp.ClientError, OSError)


class Unreachable(ProxyError):
    """The request was not sent, so another replica may have it."""

    def __init__(self, reason: str) -> None:
        super().__init__(ErrorCode.ENGINE_UNAVAILABLE, f"The engine is down or still loading ({reason}).")


class Response:
    """A response whose body is still to be read. Closing it early makes the engine stop generating."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self.status = response.status
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in response.raw_headers:
            key, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1")
            self.headers[key] = f"{self.headers[key]}, {value}" if key in self.headers else value
        self.close = response.release
        self._content = response.content

    @property
    def is_stream(self) -> bool:
        return self.headers.get("content-type", "").startswith("text/event-stream")

    async def read(self) -> bytes:
        try:
            return await self._content.read()
        except _FAILURES as error:
            raise _explained(error) from None
        finally:
            self.close()

    async def chunks(self) -> AsyncIterator[bytes]:
        try:
            while chunk := await self._content.readany():
                yield chunk
        except _FAILURES as error:
            raise _explained(error) from None


class Connections:
    """The pool that all engines share."""

    @cached_property
    def session(self) -> aiohttp.ClientSession:
        """Made on first use, as it needs the event loop."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=httpx.create_ssl_context()
            ),
            cookie_jar=aiohttp.DummyCookieJar(),  # or one user's cookies would be kept for the next
            skip_auto_headers=("User-Agent", "Accept", "Accept-Encoding", "Content-Type"),
        )

    def client(self, root: str, key: str | None) -> "EngineClient":
        return EngineClient(root, key, self)

    async def aclose(self) -> None:
        if "session" in vars(self):
            await self.session.close()


class EngineClient:
    """Calls one engine, with the proxy's own key for it if there is one."""

    def __init__(self, root: str, key: str | None, connections: Connections) -> None:
        self.root = root
        self._key = {"authorization": f"Bearer {key}"} if key else {}
        self._connections = connections

    async def open(
        self, path: str, headers: Mapping[str, str], body: JsonSegments, read_timeout: float, method: str = "POST"
    ) -> Response:
        length = sum(map(len, body))
        described = {"content-type": "application/json", "content-length": str(length)} if length else {}
        request = self._connections.session.request(
            method,
            _url(self.root + path),
            headers={**described, **headers, **self._key},
            data=_in_pieces(body) if length > inline_files.PIECE else b"".join(inline_files.pieces(body)) or None,
            allow_redirects=False,
            timeout=_timeout(read_timeout),
        )
        del body  # the answer may take minutes, and what has been sent need not be kept for them
        try:
            # aiohttp's own clock starts only when all is sent, which an engine that does not read prevents.
            async with asyncio.timeout(_CONNECT_SECONDS + read_timeout):
                return Response(await request)
        except _FAILURES as error:
            raise _explained(error) from None

    async def query(
        self, path: str, headers: Mapping[str, str], body: Json | None = None, read_timeout: float | None = None
    ) -> tuple[int, Any]:
        """After an unhandled error, uvicorn closes the connection unannounced. So one that breaks is tried again."""
        content, method = ([], "GET") if body is None else (inline_files.to_json_segments(body), "POST")
        for _ in range(_QUERY_TRIES):
            try:
                response = await self.open(path, headers, content, read_timeout or _QUERY_TIMEOUT, method)
                return response.status, parsed(await response.read())
            except Unreachable:
                raise
            except ProxyError as error:
                if error.code is ErrorCode.ENGINE_TIMEOUT:
                    break
        raise Unreachable("it does not answer")  # a question is not yet the request


Connect = Callable[[str, str | None], EngineClient]  # given the root URL and the key


def parsed(content: bytes) -> Any:
    """JSON, or else the text."""
    try:
        return from_json(content)
    except ValueError:
        return content.decode(errors="replace")


@lru_cache(256)
def _url(text: str) -> URL:
    return URL(str(httpx.URL(text)), encoded=True)  # yarl's own quoting would respell a query that is passed on


@lru_cache(16)
def _timeout(timeout: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=timeout)


async def _in_pieces(body: JsonSegments) -> AsyncIterator[bytes]:
    for piece in inline_files.pieces(body):
        yield piece


def _explained(error: Exception) -> ProxyError:
    if isinstance(error, aiohttp.ConnectionTimeoutError | aiohttp.ClientConnectorError):
        return Unreachable("no connection")
    if isinstance(error, TimeoutError):
        return ProxyError(ErrorCode.ENGINE_TIMEOUT, "The engine stayed silent for too long (--engine-timeout).")
    return ProxyError(ErrorCode.ENGINE_UNAVAILABLE, "The connection to the engine broke.")
