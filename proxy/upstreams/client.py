"""The HTTP client through which the proxy calls its engines. It never sends anything twice.

It is built on aiohttp, because httpx's own pool fails under load, and httpx on top of aiohttp costs CPU on every call.
"""

import asyncio
import ssl
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from time import monotonic
from typing import Any, ClassVar
from weakref import WeakSet

import aiohttp
import httpx
from pydantic_core import from_json
from yarl import URL

from proxy.core import inline_files
from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.inline_files import InlineFile, JsonSegments
from proxy.upstreams.shared_context import Share, SharedContext

_QUERY_TIMEOUT = 60.0
_CROSSING_SECONDS = 1.0  # A connection that ends later than this after a request was not closed before it.
_KEEP_ALIVE_SECONDS = 4.0  # vLLM and LMDeploy close an idle connection after 5 s.
_SWEEP_SECONDS = 0.25
_CONNECT_TIMEOUT = aiohttp.ClientTimeout(connect=5)
_TELLING_BYTES = 1024  # Bodies are told apart by this many of the last bytes of each of their files and texts.
_STREAM_END = b"data: [DONE]\n\n"
_FAILURES = (aiohttp.ClientError, OSError)


class Unreachable(ProxyError):
    """The client's request was not sent, so another replica may have it."""

    def __init__(self, reason: str, *, is_down: bool = False, is_silent: bool = False) -> None:
        super().__init__(ErrorCode.ENGINE_UNAVAILABLE, f"The engine is down or still loading ({reason}).")
        self.reason = reason
        self.is_down = is_down or is_silent  # Nothing that a client sent can have been the cause.
        self.is_silent = is_silent  # It did not even refuse.


class ConnectionBroke(ProxyError):
    """The engine may have begun on the request, and may have died of it."""

    def __init__(self, *, was_idle: bool = False) -> None:
        super().__init__(ErrorCode.ENGINE_UNAVAILABLE, "The connection to the engine broke.")
        self.was_idle = was_idle  # The engine seems to have closed an idle connection just as the request set out.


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


class Upload:
    """The body of one call. It can be sent once, and lets go of its content as it is sent."""

    def __init__(self, segments: JsonSegments, share: Share | None = None) -> None:
        """With a `share`, it is sent only when that much of the engine's context is free."""
        self.share = share
        self.length = sum(map(len, segments))
        last_files = (each.files[-1] if isinstance(each, InlineFile) else each for each in segments)
        self.fingerprint = hash((self.length, *(file[-_TELLING_BYTES:] for file in last_files)))
        self.sent_at: float | None = None
        self.is_sent = asyncio.Event()
        self._pieces = inline_files.pieces(segments)

    def data(self) -> AsyncIterator[bytes] | bytes | None:
        if self.length > inline_files.PIECE:
            return self._in_pieces()
        self._note_sent()
        return b"".join(self._pieces) or None

    async def _in_pieces(self) -> AsyncIterator[bytes]:
        for piece in self._pieces:
            yield piece
        self._note_sent()

    def _note_sent(self) -> None:
        self.sent_at = monotonic()
        self.is_sent.set()


@dataclass(eq=False, slots=True)
class _Call:
    """A call that is open. One timer looks at all of an engine's calls, since one for each chunk would be costly."""

    patience: float
    interrupt: Callable[[], None]
    waiting_since: float | None  # It is None while the proxy is not reading, as when its own client is slow.
    context: SharedContext | None = None  # The call holds a share of it.


class Response:
    """A response whose body is still to be read. Closing it early makes the engine stop generating."""

    def __init__(self, response: aiohttp.ClientResponse, client: "EngineClient", call: _Call) -> None:
        self.status = response.status
        self.failure: ProxyError | None = None  # The body broke off with this.
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in response.raw_headers:
            key, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1")
            self.headers[key] = f"{self.headers[key]}, {value}" if key in self.headers else value
        self._response, self._client, self._call = response, client, call
        call.waiting_since, call.interrupt = None, lambda: response.content.set_exception(TimeoutError())
        if call.context:
            response.content.on_eof(partial(call.context.leave, call))

    @property
    def is_stream(self) -> bool:
        return self.headers.get("content-type", "").startswith("text/event-stream")

    async def read(self) -> bytes:
        try:
            return b"".join([chunk async for chunk in self.chunks()])
        finally:
            self.close()

    async def chunks(self) -> AsyncIterator[bytes]:
        read, call, client = self._response.content.readany, self._call, self._client
        chunk = b""
        try:
            call.waiting_since = monotonic()
            while chunk := await read():
                call.waiting_since = None
                yield chunk
                call.waiting_since = client.heard_at = monotonic()
        except _FAILURES as error:
            self.failure = _explained(error)
            raise _explained(error) from None
        finally:
            # A reader stops at a stream's last event or at a loop. Its request may then need room for a second call.
            if call.context:
                (call.context.leave if chunk.endswith(_STREAM_END) else call.context.abort)(call)

    def close(self) -> None:
        if self._call.context:
            self._call.context.abort(self._call)
        self._client.open_calls.discard(self._call)
        self._response.release()


class Connections:
    """The pool that all engines share."""

    def __init__(self) -> None:
        self._sessions: list[aiohttp.ClientSession] = []
        self._clients: dict[tuple[str, str | None], EngineClient] = {}

    @cached_property
    def pooled(self) -> aiohttp.ClientSession:
        """It is made on first use, as it needs the event loop."""
        return self._session(keepalive_timeout=_KEEP_ALIVE_SECONDS)

    @cached_property
    def unpooled(self) -> aiohttp.ClientSession:
        """It opens a new connection for each request."""
        return self._session(force_close=True)

    def client(self, root: str, key: str | None) -> "EngineClient":
        """An engine keeps its client over a reload, so that calls from before it are still watched."""
        return self._clients.setdefault((root, key), EngineClient(root, key, self))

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
            cookie_jar=aiohttp.DummyCookieJar(),  # Otherwise one user's cookies would be kept for the next.
            skip_auto_headers=("User-Agent", "Accept", "Accept-Encoding", "Content-Type"),
            timeout=_CONNECT_TIMEOUT,
        )
        self._sessions.append(session)
        return session


class EngineClient:
    """Calls one engine, with the proxy's own key for it if there is one."""

    def __init__(self, root: str, key: str | None, connections: Connections) -> None:
        self.root = root
        self.heard_at = monotonic()  # The engine last sent something at this time, on any call.
        self.answers_while_busy = False  # Known engines do. A simple server may answer nothing while it works.
        self.is_frozen = False
        self.open_calls: set[_Call] = set()
        self._key = {"authorization": f"Bearer {key}"} if key else {}
        self._connections = connections
        self._is_sweeping = False
        self._contexts: dict[str, SharedContext] = defaultdict(SharedContext)  # The keys are the models' names.

    async def open(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        upload: Upload,
        patience: float,
        new_connection: bool = False,
    ) -> Response:
        """Returns once the headers have come. The engine may stay silent for `patience` seconds at a time."""
        described = {"content-type": "application/json", "content-length": str(upload.length)} if upload.length else {}
        # A call that has waited for room would get the connection of the last one, just as llama.cpp closes it.
        session = self._connections.unpooled if new_connection or upload.share else self._connections.pooled
        deadline = asyncio.timeout(None)
        call = _Call(patience, lambda: deadline.reschedule(0), monotonic())
        self._watch(call)
        try:
            async with deadline:
                if upload.share:
                    call.context = self._contexts[upload.share.model]
                    await call.context.enter(call, upload.share)
                response = await session.request(
                    method,
                    _url(self.root + path),
                    headers={**described, **headers, **self._key},
                    data=upload.data(),
                    allow_redirects=False,
                )
        except BaseException as error:
            self.open_calls.discard(call)
            if call.context:
                call.context.abort(call)
            if isinstance(error, _ReusedConnectionClosed):
                is_fresh = upload.sent_at is None or monotonic() < upload.sent_at + _CROSSING_SECONDS
                raise ConnectionBroke(was_idle=is_fresh) from None
            if isinstance(error, _FAILURES):
                raise _explained(error) from None
            raise
        self.heard_at = monotonic()
        return Response(response, self, call)

    async def query(
        self, path: str, headers: Mapping[str, str], body: Json | None = None, patience: float | None = None
    ) -> tuple[int, Any]:
        """Asks one of the proxy's own questions. It takes a new connection, which cannot have been closed as idle."""
        method, segments = ("GET", []) if body is None else ("POST", inline_files.to_json_segments(body))
        try:
            response = await self.open(method, path, headers, Upload(segments), patience or _QUERY_TIMEOUT, True)
            return response.status, parsed(await response.read())
        except Unreachable:
            raise
        except ProxyError as error:  # A question is not yet the client's request.
            raise Unreachable("it does not answer", is_silent=error.code is ErrorCode.ENGINE_TIMEOUT) from None

    def end_calls(self) -> None:
        """Makes every open call fail as one that has timed out."""
        while self.open_calls:
            self.open_calls.pop().interrupt()

    def _watch(self, call: _Call) -> None:
        self.open_calls.add(call)
        if not self._is_sweeping:
            self._sweep()

    def _sweep(self) -> None:
        now = monotonic()
        for call in [*self.open_calls]:
            if call.waiting_since and now > call.waiting_since + call.patience:
                self.open_calls.remove(call)
                call.interrupt()
        self._is_sweeping = bool(self.open_calls)
        if self._is_sweeping:
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)


Connect = Callable[[str, str | None], EngineClient]  # It is given the root URL and the key.


def parsed(content: bytes) -> Any:
    """Returns the content as JSON, or else as text."""
    try:
        return from_json(content)
    except ValueError:
        return content.decode(errors="replace")


@lru_cache(256)
def _url(text: str) -> URL:
    return URL(str(httpx.URL(text)), encoded=True)  # yarl's own quoting would respell a query that is passed on.


def _explained(error: BaseException) -> ProxyError:
    if isinstance(error, aiohttp.ConnectionTimeoutError | aiohttp.ClientConnectorError):
        return Unreachable("no connection", is_down=True, is_silent=isinstance(error, TimeoutError))
    if isinstance(error, TimeoutError):
        message = "The engine stayed silent for too long (--engine-timeout), or is frozen (--health-timeout)."
        return ProxyError(ErrorCode.ENGINE_TIMEOUT, message)
    return ConnectionBroke()
