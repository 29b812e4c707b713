"""From a visit to a reply: read the body, find its model, and hand it to the service."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_json

from proxy.api import body, headers
from proxy.api.endpoint import Visit, while_connected
from proxy.api.formats import Format
from proxy.conversation import Conversation, Route
from proxy.errors import ProxyError
from proxy.fixes import Fix
from proxy.forwarding import Call, Reply
from proxy.service import Service
from proxy.upstreams import listing

_PARSED_IN_PLACE = 2000  # values; more could be enough messages to keep the event loop from other streams


@dataclass(frozen=True)
class Received:
    call: Call
    raw: bytearray
    value: Any
    fixes: list[Fix]
    unreadable: ProxyError | None

    def conversation(self, wire: Format) -> Conversation:
        if self.unreadable:
            raise self.unreadable
        return wire.parse(self.value, self.call.pool.settings.max_media_parts, self.fixes)


@asynccontextmanager
async def receiving(service: Service, visit: Visit) -> AsyncIterator[Received]:
    """The body counts towards the bytes in flight until the block ends."""
    settings, fixes, value, unreadable = visit.router.settings, list[Fix](), None, None
    with service.allowance.lease() as lease:
        raw = await body.read(visit.request, settings, lease)
        visit.record.received = time.perf_counter()
        try:
            value = body.parse(raw, settings.max_json_depth, fixes)
        except ProxyError as error:
            unreadable = error
        try:
            pool = visit.router.pool_for(value.get("model") if isinstance(value, dict) else None)
        except ProxyError as error:
            raise unreadable or error from None
        visit.record.model = pool.name or ""
        forwarded = headers.for_engine(visit.request.headers, pool.settings, visit.record)
        yield Received(Call(pool, forwarded, lease, visit.scope, visit.record), raw, value, fixes, unreadable)


async def generate(service: Service, wire: Format, visit: Visit) -> Reply:
    async with receiving(service, visit) as got:
        if got.call.pool.settings.observe_only:
            await while_connected(visit.request.receive, service.observe(got.call, lambda: got.conversation(wire)))
            return await _pass_on(service, visit, got)
        large = body.commas_and_brackets(got.raw) > _PARSED_IN_PLACE
        conversation = await asyncio.to_thread(got.conversation, wire) if large else got.conversation(wire)
        got.raw.clear()
        reply = await while_connected(visit.request.receive, service.answer(got.call, conversation))
    if not wire.writer or reply.route is not Route.CHAT:
        return reply
    writer = wire.writer(got.value)
    if reply.rest is None:
        return replace(reply, content=writer.whole(reply.content))
    return replace(reply, content=b"", rest=writer.stream(_joined(reply.content, reply.rest)))


async def pass_on(service: Service, visit: Visit) -> Reply:
    async with receiving(service, visit) as got:
        return await _pass_on(service, visit, got)


async def models(visit: Visit) -> Reply:
    forwarded = headers.for_engine(visit.request.headers, visit.router.settings, visit.record)
    return Reply(to_json(await listing.merged(visit.router, forwarded)))


async def _pass_on(service: Service, visit: Visit, got: Received) -> Reply:
    request, call = visit.request, got.call
    if (kind := request.headers.get("content-type", "")) and kind.isascii():
        call = replace(call, headers={**call.headers, "content-type": kind})
    path = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    parsed = got.value if isinstance(got.value, dict) else None
    return await while_connected(request.receive, service.pass_on(call, request.method, path, bytes(got.raw), parsed))


async def _joined(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for piece in rest:
        yield piece
