"""From a visit to a reply: read the body, find its model, and hand it to the service."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import to_json

from proxy.api import body, headers
from proxy.api.endpoint import Visit, while_connected
from proxy.api.formats import Format
from proxy.api.lifting import Body
from proxy.conversation import Conversation, Route
from proxy.errors import ProxyError
from proxy.fixes import Fix
from proxy.forwarding import Call, Reply
from proxy.service import Service
from proxy.settings import Settings
from proxy.upstreams import listing

_PARSED_IN_PLACE = 1 << 15  # bytes apart from files; more could be enough messages to keep the event loop from streams


class _Json:
    """Parsed, or else with the reason why not, which not every route minds."""

    def __init__(self, text: bytes | bytearray, settings: Settings) -> None:
        self.value: Any = None
        self.fixes: list[Fix] = []
        self.unreadable: ProxyError | None = None
        try:
            self.value = body.parse(text, settings.max_json_depth, self.fixes)
        except ProxyError as error:
            self.unreadable = error

    def conversation(self, wire: Format, settings: Settings) -> Conversation:
        if self.unreadable:
            raise self.unreadable
        return wire.parse(self.value, settings.max_media_parts, [*self.fixes])


@dataclass
class Received:
    call: Call
    body: Body
    json: _Json  # with stand-ins for the lifted files, until `whole` is called

    def conversation(self, wire: Format) -> Conversation:
        settings = self.call.pool.settings
        if self.body.lifted:
            with suppress(ProxyError):  # it must speak of what the client sent
                if complete := self.body.put_into(self.json.conversation(wire, settings)):
                    return complete
        return self.whole().conversation(wire, settings)

    def whole(self) -> _Json:
        if self.body.lifted:
            self.body.put_back()
            self.json = _Json(self.body.json, self.call.pool.settings)
        return self.json


@asynccontextmanager
async def receiving(service: Service, visit: Visit) -> AsyncIterator[Received]:
    """The body counts towards the bytes in flight until the block ends."""
    with service.allowance.lease() as lease:
        read = await body.read(visit.request.stream(), visit.headers, visit.router.settings, lease)
        visit.record.received = time.perf_counter()
        json = _Json(read.json, visit.router.settings)
        try:
            pool = visit.router.pool_for(json.value.get("model") if isinstance(json.value, dict) else None)
        except ProxyError as error:
            raise json.unreadable or error from None
        visit.record.model = pool.name or ""
        forwarded = headers.for_engine(visit.request.headers, pool.settings, visit.record)
        yield Received(Call(pool, forwarded, lease, visit.scope, visit.record), read, json)


async def generate(service: Service, wire: Format, visit: Visit) -> Reply:
    async with receiving(service, visit) as got:
        if got.call.pool.settings.observe_only:
            await while_connected(visit.request.receive, service.observe(got.call, lambda: got.conversation(wire)))
            return await _pass_on(service, visit, got)
        large = len(got.body.json) > _PARSED_IN_PLACE
        conversation = await asyncio.to_thread(got.conversation, wire) if large else got.conversation(wire)
        got.body.json.clear()
        reply = await while_connected(visit.request.receive, service.answer(got.call, conversation))
    if not wire.writer or reply.route is not Route.CHAT:
        return reply
    writer = wire.writer(got.json.value)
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
    if (kind := visit.headers.get("content-type", "")) and kind.isascii():
        call = replace(call, headers={**call.headers, "content-type": kind})
    path = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    value = got.whole().value
    raw, parsed = bytes(got.body.json), value if isinstance(value, dict) else None
    return await while_connected(request.receive, service.pass_on(call, request.method, path, raw, parsed))


async def _joined(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for piece in rest:
        yield piece
