"""A service whose engine is not there: it lists one model, and answers 404 to every other question."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from typing import Any

from proxy.core.conversation import Json
from proxy.media.fetch import system_resolver
from proxy.observe.record import Record
from proxy.settings.schema import Settings
from proxy.upstreams.client import Connections, EngineClient
from proxy.upstreams.forwarding import RequestContext
from proxy.upstreams.router import Router
from proxy.upstreams.service import Service

URL = "http://offline.invalid"  # never connected to


class _AbsentEngine(EngineClient):
    def __init__(self, card: Json) -> None:
        super().__init__(URL, None, Connections())
        self._card = card

    async def query(self, path: str, headers: Mapping[str, str], body: Json | None = None) -> tuple[int, Any]:
        return (200, {"data": [self._card]}) if path == "/v1/models" else (404, "")


@asynccontextmanager
async def calling(settings: Settings, model: object) -> AsyncIterator[tuple[Service, RequestContext]]:
    """`model` is what the request names."""
    # Without a root, the client's name for the model would be looked up on the hub.
    card = {"id": model if isinstance(model, str) else "model", "owned_by": "vllm", "root": "(no files)"}

    pool = Router(settings, lambda *_: _AbsentEngine(card)).pool_for(model)
    async with aclosing(Service(settings, system_resolver, lambda _: None)) as service, AsyncExitStack() as scope:
        reservation = scope.enter_context(service.limiter.reserve())
        yield service, RequestContext(pool, {}, reservation, scope, Record.begin("explain", None))
