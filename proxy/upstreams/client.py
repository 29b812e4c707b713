"""The HTTP client through which the proxy calls its engines."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any, ClassVar
from weakref import WeakSet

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
_CROSSING_SECONDS = 1.0  # A connection that ends later than this after a request was not closed before it.
_KEEP_ALIVE_SECONDS = 4.0  # both engines close an idle connection after 5 s
_FAILURES = (aiohttp.ClientError, OSError)


class Unreachable(ProxyError):
    """The request was not sent, so another replica may have it."""

    def __init__(self, reason: str) -> None:
        super().__init__(ErrorCode.ENGINE_UNAVAILABLE, f"The engine is down or still loading ({reason}).")
        self.reason = reason


class _ReusedConnectionClosed(aiohttp.ClientConnectionError):
    """A connection from the pool ended with no answer."""


class _PooledResponse(aiohttp.ClientResponse):
    """Tells a reused connection from a new one, and keeps a connection out of the pool after a server error."""

    _used: ClassVar[WeakSet[object]] = WeakSet()

    async def start(self, connection: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        assert protocol is not None
        try:
            await super().start(connection)
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
            if protocol in self._used:
                raise _ReusedConnectionClosed from None
            raise
        self._used.add(protocol)
        if self.status >= 500:  # After an unhandled error, uvicorn closes the connection unannounced.
            self.content.on_eof(protocol.close)
        return self


class _Upload:
    """A body that is kept for as long as it may have to be sent again. `on_delivered` is called when that is over."""

    def __init__(self, body: JsonSegments, on_delivered: Callable[[], None] | None) -> None:
        self.length = sum(map(len, body))
        self._body = body
        self._on_delivered = on_delivered
        self._sent_at: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_fresh(self) -> bool:
        """Whether it is still being sent, or was sent just now."""
        return self._sent_at is None or time.monotonic() < self._sent_at + _CROSSING_SECONDS

    def data(self) -> AsyncIterator[bytes] | bytes | None:
        self.stop_timer()
        self._sent_at = None
        if self.length > inline_files.PIECE:
            return self._in_pieces()
        self._note_sent()
        return b"".join(inline_files.pieces(self._body)) or None

    def stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def close(self) -> None:
        self.stop_timer()
        self._body, self._on_delivered = [], None

    async def _in_pieces(self) -> AsyncIterator[bytes]:
        for piece in inline_files.pieces(self._body):
            yield piece
        self._note_sent()

    def _note_sent(self) -> None:
        self._sent_at = time.monotonic()
        if self._on_delivered:
            self._timer = asyncio.get_running_loop().call_later(_CROSSING_SECONDS, self._deliver, self._on_delivered)

    def _deliver(self, on_delivered: Callable[[], None]) -> None:
        self._sent_at = 0.0  # A timer can fire a little early.
        self.close()
        on_delivered()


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

    def __init__(self) -> None:
        self._sessions: list[aiohttp.ClientSession] = []

    @cached_property
    def pooled(self) -> aiohttp.ClientSession:
        """Made on first use, as it needs the event loop."""
        return self._session(keepalive_timeout=_KEEP_ALIVE_SECONDS)

    @cached_property
    def unpooled(self) -> aiohttp.ClientSession:
        """Opens a new connection for each request."""
        return self._session(force_close=True)

    def client(self, root: str, key: str | None) -> "EngineClient":
        return EngineClient(root, key, self)

    async def aclose(self) -> None:
        for session in self._sessions:
            await session.close()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()

    def _session(self, **options: Any) -> aiohttp.ClientSession:
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._tls, **options),
            response_class=_PooledResponse,
            cookie_jar=aiohttp.DummyCookieJar(),  # or one user's cookies would be kept for the next
            skip_auto_headers=("User-Agent", "Accept", "Accept-Encoding", "Content-Type"),
        )
        self._sessions.append(session)
        return session


class EngineClient:
    """Calls one engine, with the proxy's own key for it if there is one."""

    def __init__(self, root: str, key: str | None, connections: Connections) -> None:
        self.root = root
        self._key = {"authorization": f"Bearer {key}"} if key else {}
        self._connections = connections

    async def open(
        self,
        path: str,
        headers: Mapping[str, str],
        body: JsonSegments,
        read_timeout: float,
        method: str = "POST",
        on_delivered: Callable[[], None] | None = None,
    ) -> Response:
        """`on_delivered` is called if the engine has the whole body and is taking its time. The body is then let go.

        An engine may close an idle connection just as a request sets out on it. It has then read none of the request,
        which is sent once more on a new connection.
        """
        upload = _Upload(body, on_delivered)
        del body
        described = {"content-type": "application/json", "content-length": str(upload.length)} if upload.length else {}

        async def send(session: aiohttp.ClientSession) -> Response:
            response = await session.request(
                method,
                _url(self.root + path),
                headers={**described, **headers, **self._key},
                data=upload.data(),
                allow_redirects=False,
                timeout=_timeout(read_timeout),
            )
            return Response(response)

        is_resent = False
        try:
            # aiohttp's own clock starts only when all is sent, which an engine that does not read prevents.
            async with asyncio.timeout(_CONNECT_SECONDS + read_timeout):
                try:
                    return await send(self._connections.pooled)
                except _ReusedConnectionClosed:
                    if not upload.is_fresh:
                        raise
                is_resent = True
                return await send(self._connections.unpooled)
        except _FAILURES as error:
            # An engine that is gone now may have died of this request, which no other replica should then get.
            raise _explained(error, may_be_unsent=not is_resent) from None
        finally:
            upload.close()

    async def query(
        self, path: str, headers: Mapping[str, str], body: Json | None = None, read_timeout: float | None = None
    ) -> tuple[int, Any]:
        """Asks one of the proxy's own questions. It is asked again if the connection breaks."""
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


def _explained(error: Exception, may_be_unsent: bool = True) -> ProxyError:
    if isinstance(error, aiohttp.ConnectionTimeoutError | aiohttp.ClientConnectorError):
        return Unreachable("no connection") if may_be_unsent else _broken()
    if isinstance(error, TimeoutError):
        return ProxyError(ErrorCode.ENGINE_TIMEOUT, "The engine stayed silent for too long (--engine-timeout).")
    return _broken()


def _broken() -> ProxyError:
    return ProxyError(ErrorCode.ENGINE_UNAVAILABLE, "The connection to the engine broke.")
