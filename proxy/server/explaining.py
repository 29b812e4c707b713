"""The handler of `POST /proxy/explain`. It explains its body, or with `?id=` a request that was captured."""

import asyncio
from collections.abc import Sequence

from pydantic_core import to_json

from proxy.core.conversation import Batch, Conversation, Route
from proxy.core.errors import ErrorCode, ProxyError
from proxy.exchange.body import Body, Request
from proxy.exchange.context import Reply, RequestContext
from proxy.exchange.exchange import Exchange
from proxy.exchange.extraction import Received
from proxy.exchange.service import Service
from proxy.explain.dry_run import explain
from proxy.formats import FORMATS
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.split import Split
from proxy.server import captures
from proxy.server.endpoint import HttpContext, while_connected
from proxy.server.handlers import pool_for, receive
from proxy.settings.schema import StageName
from proxy.upstreams.upstream import UNLISTED


async def handle(service: Service, http: HttpContext) -> Reply:
    with_data = http.request.query_params.get("data") in ("true", "1")
    if "id" in http.request.query_params:
        context, body = await _captured(service, http)
    else:
        context, body = await receive(service, http, FORMATS[_route(http)])

    async def dry_run(request: Conversation | Batch, without: Sequence[StageName]) -> EngineCall | Split:
        call = await Exchange(context, Request(request)).dry_run(without)
        if (
            isinstance(call, EngineCall) and call.plan.model.name == UNLISTED
        ):  # A real request would be left to the engine to refuse.
            raise ProxyError(ErrorCode.MODEL_NOT_FOUND, "The engine lists no such model. See /v1/models.", "model")
        return call

    work = explain(dry_run, body.read(), with_data)
    return Reply(await asyncio.to_thread(to_json, await while_connected(http.request.receive, work)))


def _route(http: HttpContext) -> Route:
    try:
        return Route(http.request.query_params.get("route", Route.CHAT))
    except ValueError:
        raise ProxyError(ErrorCode.INVALID_REQUEST, f"Give ?route= one of {', '.join(Route)}.", "route") from None


async def _captured(service: Service, http: HttpContext) -> tuple[RequestContext, Body]:
    reservation = http.scope.enter_context(service.limiter.reserve(http.client))
    capture = await captures.opened(service, http, reservation)
    body = Body(FORMATS[capture.route], http.router.settings, reservation, service.spool)
    await body.take(await asyncio.to_thread(lambda: Received.of([capture.body()])))
    return http.context_for(service, pool_for(http, body), reservation), body
