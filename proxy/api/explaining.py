"""`POST /proxy/explain`."""

import asyncio

from pydantic_core import to_json

from proxy.api.endpoint import Visit, while_connected
from proxy.api.formats import FORMATS
from proxy.api.handlers import receiving
from proxy.conversation import Route
from proxy.explain.rehearsal import explain
from proxy.forwarding import Reply
from proxy.service import Service


async def handle(service: Service, visit: Visit) -> Reply:
    with_data = visit.request.query_params.get("data") in ("true", "1")
    async with receiving(service, visit) as got:
        work = explain(service, got.call, lambda: got.conversation(FORMATS[Route.CHAT]), with_data)
        return Reply(await asyncio.to_thread(to_json, await while_connected(visit.request.receive, work)))
