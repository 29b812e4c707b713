"""The handlers of the routes that name a model. They read the body, find its engines, and call the service."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_core import to_json

from proxy.core.concurrency import in_thread_if
from proxy.core.conversation import Batch, Conversation, Route
from proxy.core.errors import ProxyError
from proxy.core.fixes import FixCode
from proxy.core.page_options import FIELD
from proxy.formats import FORMATS, Format, json_body, messages_reply
from proxy.formats.reply_writer import Writer
from proxy.server import body, endpoint, headers
from proxy.server.endpoint import HttpContext, while_connected
from proxy.server.parsed_body import ParsedBody
from proxy.upstreams import pages
from proxy.upstreams.forwarding import Reply, RequestContext
from proxy.upstreams.raw_request import RawRequest
from proxy.upstreams.router import Pool
from proxy.upstreams.service import Service

# With more JSON than this, or more values in it, parsing could keep the event loop from other streams.
_BYTES_IN_PLACE, _VALUES_IN_PLACE = 1 << 20, 2000


@dataclass(frozen=True)
class ParsedRequest:
    """A request whose body has been read, and whose pool of engines has been found."""

    context: RequestContext
    document: ParsedBody

    def conversation(self, wire: Format) -> Conversation | Batch:
        return self.document.conversation(wire, self.context.pool.settings.max_media_parts)


async def receive(service: Service, http: HttpContext, to_pass_on: bool = False) -> ParsedRequest:
    """The body counts towards the bytes in flight until the service is done with it, or the reply has been sent."""
    settings, declared = http.router.settings, body.declared_length(http.headers)
    reservation = http.scope.enter_context(service.limiter.reserve(headers.client_of(http.headers), declared))
    extracts = not (to_pass_on or settings.observe_only)  # it would only be undone
    received = await body.read(http.request.stream(), http.headers, settings, reservation, extracts)
    http.record.received = time.perf_counter()
    document = await in_thread_if(len(received.json) > _BYTES_IN_PLACE, ParsedBody, received, settings.max_json_depth)
    pool = _pool_to_pass_to(http, document) if to_pass_on else _pool_for(http, document)
    http.record.model = pool.name or ""
    forwarded = headers.for_engine(http.request.headers, pool.settings, http.record)
    return ParsedRequest(RequestContext(pool, forwarded, reservation, http.scope, http.record), document)


async def sanitize(service: Service, route: Route, http: HttpContext) -> Reply:
    """Serves one of the routes whose requests are sanitized."""
    wire, incoming = FORMATS[route], await receive(service, http)
    context = incoming.context
    if context.pool.settings.observe_only:
        await while_connected(http.request.receive, service.shadow(context, lambda: incoming.conversation(wire)))
        return await _pass_on(service, http, incoming)
    request = await in_thread_if(_is_large(incoming.document.body.json), incoming.conversation, wire)
    if route is Route.COUNT_TOKENS:
        count = await while_connected(http.request.receive, pages.count_tokens(service, context, request))
        return Reply(to_json(messages_reply.token_count(count.tokens, with_context_management=count.by_engine)))
    answer = _answer(service, context, request, wire, incoming.document.value)
    if isinstance(request, Conversation) and request.fields.get("stream"):
        answer = _begun_in_time(answer, route, context)
    # From here on only the service refers to the request, so that it can free the memory.
    del request
    incoming.document.discard()
    return await while_connected(http.request.receive, answer)


async def pass_on(service: Service, http: HttpContext) -> Reply:
    return await _pass_on(service, http, await receive(service, http, to_pass_on=True))


def _is_large(json: bytearray) -> bool:
    return len(json) > _BYTES_IN_PLACE or json_body.has_more_values(json, _VALUES_IN_PLACE)


def _answer(
    service: Service, context: RequestContext, request: Conversation | Batch, wire: Format, sent: Any
) -> Coroutine[Any, Any, Reply]:
    """The engine's reply in the client's format. `sent` is the client's body."""
    if wire.restore:  # It needs `sent` to the end, so spooling would free nothing.
        return _restored(service.complete(context, request), partial(wire.restore, sent), context)
    answer = pages.complete(service, context, service.hold(context, request))
    return _rewritten(answer, wire.writer(sent)) if wire.writer else answer


async def _restored(answer: Awaitable[Reply], restore: Callable[[bytes], bytes], context: RequestContext) -> Reply:
    reply = await answer
    return replace(reply, content=restore(reply.content)) if context.record.fixes else reply


async def _rewritten(answer: Awaitable[Reply], writer: Writer) -> Reply:
    reply = await answer
    if reply.route is not Route.CHAT:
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


def _pool_for(http: HttpContext, document: ParsedBody) -> Pool:
    try:
        return http.router.pool_for(document.value.get("model") if isinstance(document.value, dict) else None)
    except ProxyError as error:
        raise document.unreadable or error from None


def _pool_to_pass_to(http: HttpContext, document: ParsedBody) -> Pool:
    """A request with neither a body nor a model, such as GET /version, goes to the first engine."""
    request, router = _raw(http, document), http.router
    if request.model is None and not request.body:
        return router.fallback or router.pools[0]
    return router.pool_for(request.model)


def _raw(http: HttpContext, document: ParsedBody) -> RawRequest:
    document.reparse_full()
    request, kind = http.request, http.headers.get("content-type", "")
    return RawRequest(
        request.method, request.url.path, request.url.query, kind, bytes(document.body.json), document.value
    )


async def _pass_on(service: Service, http: HttpContext, incoming: ParsedRequest) -> Reply:
    request, context = _raw(http, incoming.document), incoming.context
    if stripped := request.without_field(FIELD):
        request, context.record.fixes = stripped, [FixCode.FIELD_DROPPED]
    if request.content_type and request.content_type.isascii():
        context = replace(context, headers={**context.headers, "content-type": request.content_type})
    answer = service.pass_on(context, service.hold(context, request))
    del request
    incoming.document.discard()
    return await while_connected(http.request.receive, answer)
