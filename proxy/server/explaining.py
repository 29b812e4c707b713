"""The handler of `POST /proxy/explain`."""

import asyncio
from functools import partial

from pydantic_core import to_json

from proxy.core.conversation import Route
from proxy.explain.dry_run import explain
from proxy.formats import FORMATS
from proxy.server.endpoint import HttpContext, while_connected
from proxy.server.handlers import receive
from proxy.upstreams.forwarding import Reply
from proxy.upstreams.service import Service


async def handle(service: Service, http: HttpContext) -> Reply:
    with_data = http.request.query_params.get("data") in ("true", "1")
    incoming = await receive(service, http)
    work = explain(
        partial(service.dry_run, incoming.context),
        lambda: incoming.conversation(FORMATS[Route.CHAT]),
        with_data,
    )
    return Reply(await asyncio.to_thread(to_json, await while_connected(http.request.receive, work)))
