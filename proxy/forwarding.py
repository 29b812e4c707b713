"""The second half of a request's way: send it to the engine, and filter the reply."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field

from pydantic_core import to_json

from proxy.allowance import Lease
from proxy.conversation import Route, Size
from proxy.coordinates import Scale
from proxy.engines.failures import EngineError
from proxy.fixes import FixCode
from proxy.inline import Spliced, spliced_json
from proxy.observe.record import Record
from proxy.preparing import Prepared
from proxy.reply import assembly, native
from proxy.reply.relay import Relay
from proxy.sanitize.prediction import Prediction, image_tokens_saved
from proxy.upstreams import client
from proxy.upstreams.router import Pool
from proxy.upstreams.upstream import Served, Upstream


@dataclass(frozen=True)
class Call:
    """One client's request, apart from its content."""

    pool: Pool
    headers: Mapping[str, str]  # those for the engine
    lease: Lease
    scope: AsyncExitStack  # ends when the reply has been sent, or the client has left
    record: Record


@dataclass
class Reply:
    content: bytes  # all of it, or the opening of a stream
    rest: AsyncIterator[bytes] | None = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)  # the engine's
    route: Route | None = None  # whose format it is in; None if it was passed on unread
    resized: list[tuple[str, Size, Size]] = field(default_factory=list)
    coordinates: tuple[str, Scale] | None = None


async def forward(call: Call, upstream: Upstream, served: Served, prepared: Prepared) -> Reply:
    try:
        return await _send(call, upstream, served, prepared)
    except EngineError as error:
        if not (prepared.plan.visuals and served.model.dialect.asks_to_resend(error)):
            raise
    return await _send(call, upstream, served, prepared)


async def pass_on(call: Call, upstream: Upstream, method: str, path: str, body: bytes) -> Reply:
    """Unchecked, both ways."""
    response = await _open(call, upstream, path, [body], method)
    call.scope.callback(response.close)
    if response.is_stream:
        return Reply(b"", response.chunks(), response.status, response.headers)
    return Reply(await response.read(), None, response.status, response.headers)


async def _send(call: Call, upstream: Upstream, served: Served, prepared: Prepared) -> Reply:
    plan, record = prepared.plan, call.record
    record.fixes = sorted({fix.code for fix in plan.fixes})
    record.images, record.image_tokens_saved = len(plan.visuals), image_tokens_saved(plan)
    prediction = Prediction.of(plan)
    record.predicted_tokens = prediction.exact
    relay = Relay(plan, prediction, served, record) if prepared.route in (Route.CHAT, Route.COMPLETIONS) else None

    async with AsyncExitStack() as attempt:
        response = await _open(call, upstream, prepared.route, spliced_json(prepared.body))
        attempt.callback(response.close)
        if response.status != 200:
            error = served.model.dialect.error_from(response.status, client.parsed(await response.read()))
            error.retry_after = response.headers.get("retry-after")
            raise error
        reply = Reply(b"", headers=response.headers, route=prepared.route)
        if not response.is_stream:
            content = await response.read()
            reply.content = relay.whole(content) if relay else content
        else:
            chunks = response.chunks()
            stream: AsyncGenerator[bytes, None] = (
                relay.stream(chunks) if relay else native.watched(chunks, plan.loop_chars, record)
            )
            await attempt.enter_async_context(aclosing(stream))
            if plan.assembles:
                reply.content = to_json(await assembly.assembled(stream))
            else:
                # Older engines report an overflow as the first event, so the client's status waits for that.
                reply.content, reply.rest = await anext(stream), stream
                record.first_token = time.perf_counter()
                call.scope.push_async_exit(attempt.pop_all())

    reply.resized = [(visual.path, visual.original, visual.size) for visual in plan.visuals if visual.is_resized]
    if plan.coordinates and relay:
        reply.coordinates = plan.coordinates if relay.filter.scale else None
        code = FixCode.COORDINATES_MAPPED if reply.coordinates else FixCode.COORDINATES_UNMAPPED
        record.fixes = sorted({*record.fixes, code})
    return reply


def _open(call: Call, upstream: Upstream, path: str, body: Spliced, method: str = "POST") -> Awaitable[client.Response]:
    """Not a coroutine, which would hold on to the body until the engine answers."""
    call.record.forwarded = call.record.forwarded or time.perf_counter()
    return upstream.client.open(path, call.headers, body, call.pool.settings.engine_timeout, method)
