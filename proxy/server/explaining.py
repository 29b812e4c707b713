"""`POST /proxy/explain`."""

import asyncio

from pydantic_core import to_json

from proxy.core.conversation import Route
from proxy.explain.dry_run import explain
from proxy.formats import FORMATS
from proxy.server.endpoint import Visit, while_connected
from proxy.server.handlers import receiving
from proxy.upstreams.forwarding import Reply
from proxy.upstreams.service import Service


async def handle(service: Service, visit: Visit) -> Reply:
    with_data = visit.request.query_params.get("data") in ("true", "1")
    async with receiving(service, visit) as got:
        work = explain(service, got.call, lambda: got.conversation(FORMATS[Route.CHAT]), with_data)
        return Reply(await asyncio.to_thread(to_json, await while_connected(visit.request.receive, work)))
