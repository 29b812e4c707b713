"""From a visit to a reply: read the body, find its model, and hand it to the service."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from pydantic_core import to_json

from proxy.api import body, headers
from proxy.api.document import Document
from proxy.api.endpoint import Visit, while_connected
from proxy.api.formats import Format
from proxy.conversation import Conversation, Route
from proxy.errors import ProxyError
from proxy.forwarding import Call, Reply
from proxy.service import Service
from proxy.upstreams import listing

_PARSED_IN_PLACE = 2000  # values; more could be enough messages to keep the event loop from other streams


@dataclass(frozen=True)
class Received:
    call: Call
    document: Document

    def conversation(self, wire: Format) -> Conversation:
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
        try:
            pool = visit.router.pool_for(document.value.get("model") if isinstance(document.value, dict) else None)
        except ProxyError as error:
            raise document.unreadable or error from None
        visit.record.model = pool.name or ""
        forwarded = headers.for_engine(visit.request.headers, pool.settings, visit.record)
        yield Received(Call(pool, forwarded, lease, visit.scope, visit.record), document)


async def generate(service: Service, wire: Format, visit: Visit) -> Reply:
    async with receiving(service, visit) as got:
        if got.call.pool.settings.observe_only:
            await while_connected(visit.request.receive, service.observe(got.call, lambda: got.conversation(wire)))
            return await _pass_on(service, visit, got)
        large = body.has_more_values(got.document.body.json, _PARSED_IN_PLACE)
        conversation = await asyncio.to_thread(got.conversation, wire) if large else got.conversation(wire)
        got.document.body.json.clear()
        reply = await while_connected(visit.request.receive, service.answer(got.call, conversation))
    if not wire.writer or reply.route is not Route.CHAT:
        return reply
    writer = wire.writer(got.document.value)
    if reply.rest is None:
        return replace(reply, content=writer.whole(reply.content))
    return replace(reply, content=b"", rest=writer.stream(_joined(reply.content, reply.rest)))


async def pass_on(service: Service, visit: Visit) -> Reply:
    async with receiving(service, visit, to_pass_on=True) as got:
        return await _pass_on(service, visit, got)


async def models(visit: Visit) -> Reply:
    forwarded = headers.for_engine(visit.request.headers, visit.router.settings, visit.record)
    return Reply(to_json(await listing.merged(visit.router, forwarded)))


async def _pass_on(service: Service, visit: Visit, got: Received) -> Reply:
    request, call, document = visit.request, got.call, got.document
    if (kind := visit.headers.get("content-type", "")) and kind.isascii():
        call = replace(call, headers={**call.headers, "content-type": kind})
    path = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    document.make_whole()
    raw, parsed = bytes(document.body.json), document.value if isinstance(document.value, dict) else None
    return await while_connected(request.receive, service.pass_on(call, request.method, path, raw, parsed))


async def _joined(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for piece in rest:
        yield piece
