"""The handler of `POST /proxy/explain`."""

import asyncio
from collections.abc import Sequence

from pydantic_core import to_json

from proxy.core.conversation import Batch, Conversation, Route
from proxy.core.errors import ErrorCode, ProxyError
from proxy.exchange.body import Request
from proxy.exchange.context import Reply
from proxy.exchange.exchange import Exchange
from proxy.exchange.service import Service
from proxy.explain.dry_run import explain
from proxy.formats import FORMATS
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.split import Split
from proxy.server.endpoint import HttpContext, while_connected
from proxy.server.handlers import receive
from proxy.settings.schema import StageName
from proxy.upstreams.upstream import UNLISTED


async def handle(service: Service, http: HttpContext) -> Reply:
    with_data = http.request.query_params.get("data") in ("true", "1")
    context, body = await receive(service, http, FORMATS[Route.CHAT])

    async def dry_run(request: Conversation | Batch, without: Sequence[StageName]) -> EngineCall | Split:
        call = await Exchange(context, Request(request)).dry_run(without)
        if (
            isinstance(call, EngineCall) and call.plan.model.name == UNLISTED
        ):  # A real request would be left to the engine to refuse.
            raise ProxyError(ErrorCode.MODEL_NOT_FOUND, "The engine lists no such model. See /v1/models.", "model")
        return call

    work = explain(dry_run, body.read(), with_data)
    return Reply(await asyncio.to_thread(to_json, await while_connected(http.request.receive, work)))
