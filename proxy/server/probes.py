"""The routes that orchestrators and load balancers poll. They need no key, and leave no line in the request log."""

from contextlib import suppress

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from proxy.core.errors import ErrorCode, ProxyError
from proxy.exchange.service import Service
from proxy.server.endpoint import error_response
from proxy.upstreams.client import Upload

_HEALTH_TIMEOUT = 5.0  # seconds


async def healthz(_: Request) -> Response:
    return JSONResponse({"status": "ok"})


async def readyz(service: Service, _: Request) -> Response:
    problem = _problem(service)
    return _unavailable(problem) if problem else JSONResponse({"status": "ready"})


async def health(service: Service, _: Request) -> Response:
    """For probes that were written for the engine: the answer of the first engine that is ready and healthy now."""
    if problem := _problem(service):
        return _unavailable(problem)
    for upstream in service.router.upstreams:
        if upstream.unready_reason is None:
            with suppress(ProxyError):
                response = await upstream.client.open("GET", "/health", {}, Upload([]), _HEALTH_TIMEOUT, True)
                content = await response.read()
                if response.status == 200:
                    return Response(content, media_type=response.headers.get("content-type"))
                if response.status < 500:  # It has no such route, or wants a key for it.
                    return Response()
    return _unavailable("The engine's health check fails.")


def _problem(service: Service) -> str | None:
    return "The proxy is shutting down." if service.draining else service.router.unready_reason


def _unavailable(problem: str) -> Response:
    return error_response(ProxyError(ErrorCode.ENGINE_UNAVAILABLE, problem))
