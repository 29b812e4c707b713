"""The handlers of the routes that name a model. They read the body, find its engines, and begin an exchange."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from dataclasses import replace
from typing import Any

from pydantic_core import to_json

from proxy.capture.recorder import Recorder
from proxy.core.conversation import Conversation, Route
from proxy.core.errors import ProxyError
from proxy.exchange import answering, observing, passing
from proxy.exchange.body import Body
from proxy.exchange.context import Reply, RequestContext
from proxy.exchange.raw_request import RawRequest
from proxy.exchange.service import Service
from proxy.formats import FORMATS, Format, messages_reply
from proxy.server import captures, endpoint, receiving
from proxy.server.endpoint import HttpContext, while_connected
from proxy.upstreams.router import Pool


async def sanitize(service: Service, route: Route, http: HttpContext) -> Reply:
    """Serves one of the routes whose requests are sanitized."""
    context, body = await receive(service, http, FORMATS[route], service.recorder)
    return await while_connected(http.request.receive, _sanitized(http, context, body, route))


async def pass_on(service: Service, http: HttpContext) -> Reply:
    context, body = await receive(service, http, None)
    return await while_connected(http.request.receive, _passed_on(http, context, body))


async def receive(
    service: Service, http: HttpContext, wire: Format | None, recorder: Recorder | None = None
) -> tuple[RequestContext, Body]:
    """Reads a body that is in this format, or else is to be passed on, and finds the engines that serve its model."""
    settings = http.router.settings
    reservation = service.limiter.reserve(http.client, receiving.declared_length(http.headers))
    body = Body(wire, settings, reservation, service.spool)
    http.scope.callback(body.close)
    if recorder:
        captures.follow(recorder, http, body)
    extracts = wire is not None and not settings.observe_only  # Otherwise it would only be undone.
    await body.take(await receiving.read(http.request.stream(), http.headers, settings, reservation, extracts))
    http.record.received = time.perf_counter()
    pool = pool_for(http, body) if wire else await _pool_to_pass_to(http, body)
    http.record.model = pool.name or ""
    return http.context_for(service, pool, reservation), body


async def _sanitized(http: HttpContext, context: RequestContext, body: Body, route: Route) -> Reply:
    if context.pool.settings.observe_only:
        await observing.note_dry_run(context, body)
        return observing.watched(await _passed_on(http, context, body), context.record)
    await body.read()
    if route is Route.COUNT_TOKENS:
        tokens, by_engine = await answering.count_tokens(context, body)
        return Reply(to_json(messages_reply.token_count(tokens, with_context_management=by_engine)))
    answer = answer_in_format(context, body, FORMATS[route])
    if isinstance(body.parsed, Conversation) and body.parsed.fields.get("stream"):
        return await _begun_in_time(answer, route, context)
    return await answer


async def answer_in_format(context: RequestContext, body: Body, wire: Format) -> Reply:
    """Returns the engine's reply in the client's format."""
    writer = wire.writer(await body.value()) if wire.writer else None
    reply = await answering.answer(context, body)
    if wire.restore and context.record.fixes:
        reply.content = wire.restore(await body.value(), reply.content)
    if reply.call and not any(reply.call.coordinates):  # Only further pages or a second look would need it again.
        body.retire()
    if not (writer and reply.route is Route.CHAT):
        return reply
    if reply.rest is None:
        return replace(reply, content=writer.whole(reply.content))
    return replace(reply, content=b"", rest=writer.stream(reply.pieces(), reply.prompt_tokens))


async def _begun_in_time(answer: Coroutine[Any, Any, Reply], route: Route, context: RequestContext) -> Reply:
    """A stream's status waits for its first token, but not so long that a gateway in front would give up."""
    task = asyncio.ensure_future(answer)

    async def abandon() -> None:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    async def rest() -> AsyncIterator[bytes]:
        async for piece in (await task).pieces():
            yield piece

    try:
        await asyncio.wait([task], timeout=endpoint.KEEP_ALIVE_SECONDS)
    finally:
        if not task.done():
            context.scope.push_async_callback(abandon)
    return task.result() if task.done() else Reply(endpoint.KEEP_ALIVE, rest(), route=route)


async def _passed_on(http: HttpContext, context: RequestContext, body: Body) -> Reply:
    head = _head(http)
    if head.content_type and head.content_type.isascii():
        context = replace(context, headers={**context.headers, "content-type": head.content_type})
    reply = await passing.pass_on(context, head, body)
    body.retire()
    return reply


def pool_for(http: HttpContext, body: Body) -> Pool:
    try:
        return http.router.pool_for(body.model)
    except ProxyError as error:
        raise body.unreadable or error from None


async def _pool_to_pass_to(http: HttpContext, body: Body) -> Pool:
    """A request with neither a body nor a model, such as GET /version, goes to the first engine."""
    request, router = await _head(http).with_body(*await body.as_it_came()), http.router
    if request.model is None and not request.body:
        return router.fallback or router.pools[0]
    return router.pool_for(request.model)


def _head(http: HttpContext) -> RawRequest:
    request = http.request
    return RawRequest(request.method, request.url.path, request.url.query, http.headers.get("content-type", ""))
