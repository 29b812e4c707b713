"""The routes. Anything else of the engine's is 404: some of its routes need no key, and one shuts it down."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from proxy.api import body, chat, headers
from proxy.errors import ErrorCode, ProxyError
from proxy.fixes import Fix
from proxy.service import Reply, Service

log = logging.getLogger(__name__)
T = TypeVar("T")


def install(app: FastAPI, service: Service) -> None:
    settings = service.settings

    async def chat_completions(request: Request, scope: AsyncExitStack) -> Reply:
        forwarded = headers.for_engine(request.headers, settings)
        fixes: list[Fix] = []
        with service.allowance.lease() as lease:
            parsed = body.parse(await body.read(request, settings.max_body_mib, lease), settings.max_json_depth, fixes)
            conversation = chat.parse(parsed, settings.max_media_parts, fixes)
            return await _while_connected(request.receive, service.chat(conversation, forwarded, lease, scope))

    async def models(request: Request, _: AsyncExitStack) -> Reply:
        return await service.models(headers.for_engine(request.headers, settings))

    async def healthz(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def readyz(_: Request) -> Response:
        if problem := service.upstream.problem:
            return _error_response(ProxyError(ErrorCode.ENGINE_UNAVAILABLE, problem))
        return JSONResponse({"status": "ready"})

    async def no_such_route(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        message = f"The proxy serves no {request.method} here. Is the client's base_url http://HOST:PORT/v1?"
        return _error_response(ProxyError(ErrorCode.NOT_FOUND, message, status=error.status_code))

    app.add_route("/v1/chat/completions", _Endpoint(chat_completions), ["POST"])  # type: ignore[arg-type]
    app.add_route("/v1/models", _Endpoint(models), ["GET"])  # type: ignore[arg-type]
    app.add_route("/healthz", healthz)
    app.add_route("/readyz", readyz)
    app.add_exception_handler(HTTPException, no_such_route)


class _Endpoint:
    """Sends a handler's reply, and closes what the handler opened however that ends."""

    def __init__(self, handler: Callable[[Request, AsyncExitStack], Awaitable[Reply]]) -> None:
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with AsyncExitStack() as opened:
            try:
                reply = await self._handler(Request(scope, receive), opened)
            except ClientDisconnect:
                return
            except ProxyError as error:
                response = _error_response(error)
            except Exception:
                log.exception("A request failed inside the proxy.")
                response = _error_response(ProxyError(ErrorCode.INTERNAL_ERROR, "The proxy failed; see its log."))
            else:
                if reply.rest is not None:
                    with suppress(ClientDisconnect):
                        await _while_connected(receive, _stream(reply, send))
                    return
                response = Response(reply.content, headers=headers.for_client(reply), media_type="application/json")
            await response(scope, receive, send)


async def _stream(reply: Reply, send: Send) -> None:
    assert reply.rest is not None
    head = headers.for_client(reply) | {"content-type": "text/event-stream; charset=utf-8"}
    await send(
        {"type": "http.response.start", "status": 200, "headers": [(k.encode(), v.encode()) for k, v in head.items()]}
    )
    await send({"type": "http.response.body", "body": reply.content, "more_body": True})
    async for piece in reply.rest:
        await send({"type": "http.response.body", "body": piece, "more_body": True})
    await send({"type": "http.response.body"})


async def _while_connected(receive: Receive, work: Coroutine[Any, Any, T]) -> T:
    """Cancels `work` if the client leaves. That closes the upstream connection, which is the engines' abort signal."""
    task = asyncio.ensure_future(work)

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        task.cancel()

    watcher = asyncio.ensure_future(watch())
    try:
        return await task
    except asyncio.CancelledError:
        if watcher.done():
            raise ClientDisconnect from None
        raise
    finally:
        watcher.cancel()


def _error_response(error: ProxyError) -> Response:
    return JSONResponse(error.body(), error.status, {"retry-after": "2"} if error.status == 503 else None)
