"""What every route that reaches an engine shares: the key check, the record, errors, and sending the reply."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from proxy.core.conversation import GENERATING, Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.memory import Reservation
from proxy.exchange.context import Reply, RequestContext
from proxy.exchange.service import Service
from proxy.observe import Observer
from proxy.observe.record import Record
from proxy.reply import events
from proxy.server import headers
from proxy.server.connection import STALLED
from proxy.upstreams.router import Pool, Router

log = logging.getLogger(__name__)
T = TypeVar("T")
Watcher = Callable[[bytes, bool], None]  # It gets each piece of the reply, and whether that is all of it.
KEEP_ALIVE_SECONDS = 10.0  # Gateways give up on a silent connection after 15 to 60 s.
KEEP_ALIVE = b": keep-alive\n\n"
_RETRY_AFTER_SECONDS = 2


@dataclass(frozen=True)
class HttpContext:
    """One HTTP request as a handler gets it. What is entered into `scope` is closed once the reply has been sent."""

    request: Request
    headers: Mapping[str, str]
    router: Router  # the one in force when the request came
    scope: AsyncExitStack
    record: Record
    owner: str  # It stands for the client's key, if the proxy has keys.
    watchers: list[Watcher]  # A handler can add to these.

    @property
    def client(self) -> Hashable:
        """Memory and workers are shared by key. Without the proxy's keys, clients often all send the same word."""
        host = (self.request.scope.get("client") or [None])[0]
        return self.owner or (host, self.headers.get("authorization"), self.headers.get("x-api-key"))

    def context_for(self, service: Service, pool: Pool, reservation: Reservation) -> RequestContext:
        """Under --observe-only, nothing is written into what engines store, so no stored response has an owner."""
        forwarded = headers.for_engine(self.request.headers, pool.settings, self.record)
        owner = "" if pool.settings.observe_only else self.owner
        return RequestContext(pool, service.media, forwarded, reservation, self.scope, self.record, owner)


@dataclass(frozen=True, eq=False)
class Endpoint:
    """The ASGI application of one route. It runs the handler, and sends its reply or its error."""

    service: Service
    observer: Observer
    handler: Callable[[HttpContext], Awaitable[Reply]]
    error_body: Callable[[ProxyError], Json] = ProxyError.body
    label: str | None = None  # for logs and metrics, where the path is the client's choice
    needs_key: bool = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.service.throttle_admission()
        received, router = headers.from_scope(scope), self.service.router
        with self.observer.watching(self.label or scope["path"], received) as record, suppress(ClientDisconnect):
            watchers: list[Watcher] = []
            async with AsyncExitStack() as opened:
                try:
                    record.key, key = headers.check_key(received, router.settings) if self.needs_key else ("", "")
                    owner = headers.owner_of(record.key, key)
                    reply = await self.handler(
                        HttpContext(Request(scope, receive), received, router, opened, record, owner, watchers)
                    )
                except ClientDisconnect:
                    raise
                except (Exception, asyncio.CancelledError) as error:
                    failure = _as_proxy_error(error)
                    record.status, record.error = failure.status, failure.code
                    response = error_response(failure, self.error_body)
                    response.headers.update(headers.for_client(record))
                else:
                    record.status = reply.status
                    if reply.rest is not None:
                        opened.callback(_note_stall, scope, record)
                        await self._stream(reply, record, receive, _watched(send, watchers) if watchers else send)
                        return
                    kind = reply.headers.get("content-type", "application/json")
                    if reply.route in GENERATING:
                        kind = "application/json"
                    response = Response(reply.content, reply.status, headers.for_client(record, reply), kind)
                for watch in watchers:
                    watch(bytes(response.body), True)
            await response(scope, receive, send)

    async def _stream(self, reply: Reply, record: Record, receive: Receive, send: Send) -> None:
        head = headers.for_client(record, reply) | {"content-type": "text/event-stream; charset=utf-8"}
        raw = [(name.encode(), value.encode()) for name, value in head.items()]
        await send({"type": "http.response.start", "status": reply.status, "headers": raw})
        await send({"type": "http.response.body", "body": reply.content, "more_body": True})
        ending, last_sent = b"", time.monotonic()

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(KEEP_ALIVE_SECONDS / 2)
                if time.monotonic() - last_sent >= KEEP_ALIVE_SECONDS / 2:
                    await send({"type": "http.response.body", "body": KEEP_ALIVE, "more_body": True})

        async def relay() -> None:
            nonlocal last_sent
            assert reply.rest is not None
            async for piece in reply.rest:
                last_sent = time.monotonic()
                await send({"type": "http.response.body", "body": piece, "more_body": True})

        # A stream that is passed on unread can pause in the middle of an event, where a comment would break it.
        comments = asyncio.ensure_future(keep_alive()) if reply.route else None
        try:
            await while_connected(receive, relay())
        except ClientDisconnect:
            raise
        except (Exception, asyncio.CancelledError) as error:
            failure = _as_proxy_error(error)
            record.error, ending = failure.code, b"\n\nevent: error\n" + events.encode(self.error_body(failure))
        finally:
            if comments:
                comments.cancel()
        await send({"type": "http.response.body", "body": ending})


async def while_connected(receive: Receive, work: Coroutine[Any, Any, T]) -> T:
    """Cancels `work` if the client leaves. That closes the upstream connection, which is the engines' abort signal."""
    task = asyncio.current_task()
    assert task is not None

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    watcher = asyncio.ensure_future(watch())
    try:
        return await work
    except asyncio.CancelledError:
        if watcher.done() and not task.uncancel():
            raise ClientDisconnect from None
        raise
    finally:
        watcher.cancel()


def error_response(error: ProxyError, body: Callable[[ProxyError], Json] = ProxyError.body) -> Response:
    response = JSONResponse(body(error), error.status)
    if error.retry_after and error.retry_after.isascii():
        response.headers["retry-after"] = error.retry_after
    elif error.status == 503:
        response.headers["retry-after"] = str(_RETRY_AFTER_SECONDS)
    return response


def _watched(send: Send, watchers: list[Watcher]) -> Send:
    async def watched(message: Message) -> None:
        await send(message)
        for watch in watchers:
            watch(message.get("body", b""), False)

    return watched


def _note_stall(scope: Scope, record: Record) -> None:
    if STALLED in scope.get("state", ()):
        record.error = ErrorCode.CLIENT_TIMEOUT


def _as_proxy_error(error: BaseException) -> ProxyError:
    if isinstance(error, asyncio.CancelledError):  # Only the server cancels a request whose client is still there.
        return ProxyError(
            ErrorCode.OVERLOADED, "The proxy is shutting down, and the request outlasted --shutdown-grace."
        )
    if isinstance(error, ProxyError):
        return error.without_frames()
    # Where it happened, but not its message, which may quote the request.
    log.error(
        "A request failed inside the proxy.",
        exc_info=(type(error), Exception(type(error).__name__), error.__traceback__),
    )
    return ProxyError(ErrorCode.INTERNAL_ERROR, "The proxy failed; see its log.")
