"""From a visit to a reply: read the body, find its model, and hand it to the service."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_json

from proxy.core.conversation import Batch, Conversation, Route
from proxy.core.errors import ProxyError
from proxy.formats import FORMATS, Format, messages_reply
from proxy.server import body, endpoint, headers
from proxy.server.endpoint import Visit, while_connected
from proxy.server.parsed_body import Document
from proxy.upstreams.forwarding import Call, Reply
from proxy.upstreams.raw_request import RawRequest
from proxy.upstreams.router import Pool
from proxy.upstreams.service import Service

_PARSED_IN_PLACE = 2000  # values; more could be enough messages to keep the event loop from other streams


@dataclass(frozen=True)
class Received:
    call: Call
    document: Document

    def conversation(self, wire: Format) -> Conversation | Batch:
        return self.document.conversation(wire, self.call.pool.settings.max_media_parts)


@asynccontextmanager
async def receiving(service: Service, visit: Visit, to_pass_on: bool = False) -> AsyncIterator[Received]:
    """The body counts towards the bytes in flight until the block ends."""
    settings = visit.router.settings
    with service.allowance.lease() as lease:
        lifts = not (to_pass_on or settings.observe_only)  # it would only be undone
        received = await body.read(visit.request.stream(), visit.headers, settings, lease, lifts)
        visit.record.received = time.perf_counter()
        document = Document(received, settings.max_json_depth)
        pool = _pool_to_pass_to(visit, document) if to_pass_on else _pool_for(visit, document)
        visit.record.model = pool.name or ""
        forwarded = headers.for_engine(visit.request.headers, pool.settings, visit.record)
        yield Received(Call(pool, forwarded, lease, visit.scope, visit.record), document)


async def sanitize(service: Service, route: Route, visit: Visit) -> Reply:
    """Serves one of the routes whose requests are sanitized."""
    wire = FORMATS[route]
    async with receiving(service, visit) as got:
        if got.call.pool.settings.observe_only:
            await while_connected(visit.request.receive, service.observe(got.call, lambda: got.conversation(wire)))
            return await _pass_on(service, visit, got)
        large = body.has_more_values(got.document.body.json, _PARSED_IN_PLACE)
        request = await asyncio.to_thread(got.conversation, wire) if large else got.conversation(wire)
        got.document.body.json.clear()
        if route is Route.COUNT_TOKENS:
            tokens = await while_connected(visit.request.receive, service.count_tokens(got.call, request))
            return Reply(to_json(messages_reply.token_count(tokens)))
        answer = _answer(service, got.call, request, wire, got.document.value)
        if isinstance(request, Conversation) and request.fields.get("stream"):
            answer = _begun_in_time(answer, route, got.call)
        return await while_connected(visit.request.receive, answer)


async def pass_on(service: Service, visit: Visit) -> Reply:
    async with receiving(service, visit, to_pass_on=True) as got:
        return await _pass_on(service, visit, got)


async def _answer(service: Service, call: Call, request: Conversation | Batch, wire: Format, sent: Any) -> Reply:
    """The engine's reply in the client's format. `sent` is the client's body."""
    reply = await service.answer(call, request)
    if wire.restore and call.record.fixes:
        return replace(reply, content=wire.restore(sent, reply.content))
    if not wire.writer or reply.route is not Route.CHAT:
        return reply
    writer = wire.writer(sent)
    if reply.rest is None:
        return replace(reply, content=writer.whole(reply.content))
    return replace(reply, content=b"", rest=writer.stream(_pieces(reply), reply.prompt_tokens))


async def _begun_in_time(answer: Coroutine[Any, Any, Reply], route: Route, call: Call) -> Reply:
    """A stream's status waits for its first token, but not so long that a gateway in front would give up."""
    task = asyncio.ensure_future(answer)

    async def abandon() -> None:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        call.lease.release()

    async def rest() -> AsyncIterator[bytes]:
        async for piece in _pieces(await task):
            yield piece

    try:
        await asyncio.wait([task], timeout=endpoint.KEEP_ALIVE_SECONDS)
    finally:
        if not task.done():
            call.scope.push_async_callback(abandon)
    return task.result() if task.done() else Reply(endpoint.KEEP_ALIVE, rest(), route=route)


async def _pieces(reply: Reply) -> AsyncIterator[bytes]:
    yield reply.content
    if reply.rest is not None:
        async for piece in reply.rest:
            yield piece


def _pool_for(visit: Visit, document: Document) -> Pool:
    try:
        return visit.router.pool_for(document.value.get("model") if isinstance(document.value, dict) else None)
    except ProxyError as error:
        raise document.unreadable or error from None


def _pool_to_pass_to(visit: Visit, document: Document) -> Pool:
    """A request with neither a body nor a model, such as GET /version, goes to the first engine."""
    request, router = _raw(visit, document), visit.router
    if request.model is None and not request.body:
        return router.fallback or router.pools[0]
    return router.pool_for(request.model)


def _raw(visit: Visit, document: Document) -> RawRequest:
    document.make_whole()
    request, kind = visit.request, visit.headers.get("content-type", "")
    return RawRequest(
        request.method, request.url.path, request.url.query, kind, bytes(document.body.json), document.value
    )


async def _pass_on(service: Service, visit: Visit, got: Received) -> Reply:
    request, call = _raw(visit, got.document), got.call
    if request.content_type and request.content_type.isascii():
        call = replace(call, headers={**call.headers, "content-type": request.content_type})
    return await while_connected(visit.request.receive, service.pass_on(call, request))
