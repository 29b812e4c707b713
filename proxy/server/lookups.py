"""The routes that name no model, and so ask every engine."""

import asyncio
import re

from pydantic_core import to_json

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.exchange import passing, stored_responses
from proxy.exchange.context import Reply
from proxy.exchange.service import Service
from proxy.formats.schema import malformed
from proxy.reply import stored
from proxy.server import headers
from proxy.server.endpoint import HttpContext, while_connected
from proxy.upstreams import listing
from proxy.upstreams.client import Upload

_METRICS_TIMEOUT = 10.0  # seconds


async def models(http: HttpContext) -> Reply:
    return Reply(to_json(await _listing(http)))


async def model(http: HttpContext) -> Reply:
    """One entry of `/v1/models`."""
    for card in (await _listing(http))["data"]:
        if card["id"] == http.request.path_params["model"]:
            return Reply(to_json(card))
    raise ProxyError(ErrorCode.MODEL_NOT_FOUND, "/v1/models lists no such model.", "model")


async def _listing(http: HttpContext) -> Json:
    forwarded = headers.for_engine(http.request.headers, http.router.settings, http.record)
    return await listing.merged(http.router, forwarded)


async def load(http: HttpContext) -> Reply:
    """vLLM's count of open requests, summed over the engines that give one."""
    clients = {upstream.client.root: upstream.client for upstream in http.router.upstreams}
    answers = await asyncio.gather(*(client.query("/load", {}) for client in clients.values()), return_exceptions=True)
    bodies = [answer[1] for answer in answers if isinstance(answer, tuple) and isinstance(answer[1], dict)]
    if loads := [body["server_load"] for body in bodies if "server_load" in body]:
        return Reply(to_json({"server_load": sum(loads)}))
    failure = next((answer for answer in answers if isinstance(answer, ProxyError)), None)
    raise failure or ProxyError(ErrorCode.NOT_FOUND, "The engine has no /load route.")


async def engine_metrics(http: HttpContext) -> Reply:
    """An engine's own `/metrics`, for an autoscaler that can reach the engine only through the proxy."""
    engines = {replica.client.root: (replica, pool) for pool in http.router.pools for replica in pool.replicas}
    url = http.request.query_params.get("upstream", next(iter(engines)) if len(engines) == 1 else "")
    if url not in engines:
        message = "Give ?upstream= the URL of one engine, as the label of vlm_proxy_replica_healthy has it."
        raise ProxyError(ErrorCode.INVALID_REQUEST, message, "upstream")
    replica, pool = engines[url]
    forwarded = headers.for_engine(http.request.headers, pool.settings, http.record)
    response = await replica.client.open("GET", "/metrics", forwarded, Upload([]), _METRICS_TIMEOUT, True)
    return Reply(await response.read(), status=response.status, headers=response.headers)


async def stored_response(service: Service, http: HttpContext) -> Reply:
    """Retrieves or cancels a response, on whichever engine has it."""
    request, failure = http.request, stored_responses.not_found()
    if not stored.RESPONSE_ID.fullmatch(response_id := request.path_params["response_id"]):
        raise failure
    after = request.query_params.get("starting_after", "-1")
    if not re.fullmatch("-1|[0-9]{1,9}", after):
        raise malformed("starting_after", "Expected the number of an event")
    # A stream is always read from its start, since a filter needs the text that came before.
    path = request.url.path
    if request.query_params.get("stream", "").lower() in ("true", "1"):
        path += "?stream=true"

    for pool in http.router.pools:
        context = http.context_for(service, pool, service.limiter.reserve())
        try:
            fetching = passing.fetch_stored(context, response_id, request.method, path, int(after))
            return await while_connected(request.receive, fetching)
        except ProxyError as error:
            if error.code is ErrorCode.ENGINE_REJECTED:  # It has the response, which cannot be cancelled.
                raise
            if error.status != 404:  # This may be the engine that has it.
                failure = error
    raise failure
