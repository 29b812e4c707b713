"""A service whose engine is not there: it lists one model, and answers 404 to every other question."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import httpx

from proxy.forwarding import Call
from proxy.media.fetch import system_resolver
from proxy.observe.record import Record
from proxy.service import Service
from proxy.settings import Settings
from proxy.upstreams.router import Router

URL = "http://offline.invalid"  # never connected to


@asynccontextmanager
async def calling(settings: Settings, model: object) -> AsyncIterator[tuple[Service, Call]]:
    """`model` is what the request names."""
    # Without a root, the client's name for the model would be looked up on the hub.
    card = {"id": model if isinstance(model, str) else "model", "owned_by": "vllm", "root": "(no files)"}

    def answer(request: httpx.Request) -> httpx.Response:
        listing = request.url.path.endswith("/v1/models")
        return httpx.Response(200, json={"data": [card]}) if listing else httpx.Response(404)

    pool = Router(settings, httpx.MockTransport(answer)).pool_for(model)
    async with aclosing(Service(settings, system_resolver, lambda _: None)) as service, AsyncExitStack() as scope:
        lease = scope.enter_context(service.allowance.lease())
        yield service, Call(pool, {}, lease, scope, Record.begin("explain", None))
