"""The routes. The engine's others are 404 unless listed: some need no key, and one shuts it down."""

from functools import partial

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from proxy.api import explaining, handlers, inspector
from proxy.api.endpoint import Endpoint, error_response
from proxy.api.formats import FORMATS
from proxy.errors import ErrorCode, ProxyError
from proxy.observe import Observer
from proxy.service import Service


def serving(app: FastAPI, service: Service, observer: Observer) -> ASGIApp:
    """Gives `app` its routes, and returns what is to be served."""
    endpoint = partial(Endpoint, service, observer)
    pass_on = endpoint(partial(handlers.pass_on, service))

    async def healthz(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def readyz(_: Request) -> Response:
        if problem := "The proxy is shutting down." if service.draining else service.router.problem:
            return error_response(ProxyError(ErrorCode.ENGINE_UNAVAILABLE, problem))
        return JSONResponse({"status": "ready"})

    def metrics(_: Request) -> Response:
        return Response(observer.metrics.exposition(), media_type=observer.metrics.content_type)

    async def ui(request: Request) -> Response:
        return refusal(request, 404) if service.router.settings.no_ui else inspector.page()

    def refusal(request: Request, status: int) -> Response:
        message = f"The proxy serves no {request.method} here. Is the client's base_url http://HOST:PORT/v1?"
        return error_response(ProxyError(ErrorCode.NOT_FOUND, message, status=status))

    async def any_other(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            allowed = scope["path"] in service.router.settings.allow_route
            await (pass_on if allowed else refusal(Request(scope), 404))(scope, receive, send)

    generating: dict[str, ASGIApp] = {
        route: endpoint(partial(handlers.generate, service, wire), wire.error) for route, wire in FORMATS.items()
    }
    for route, generate in generating.items():
        app.add_route(route, generate, ["POST"])  # type: ignore[arg-type]
    app.add_route("/v1/models", endpoint(handlers.models), ["GET"])  # type: ignore[arg-type]
    app.add_route("/proxy/explain", endpoint(partial(explaining.handle, service)), ["POST"])  # type: ignore[arg-type]
    app.add_route("/proxy/ui", ui)
    app.add_route("/healthz", healthz)
    app.add_route("/readyz", readyz)
    app.add_route("/metrics", metrics)
    app.add_exception_handler(405, lambda request, _: refusal(request, 405))
    app.router.default = any_other

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        """An `Endpoint` needs none of FastAPI's middleware, through which every chunk of a stream would pass."""
        chosen = generating.get(scope["path"], app) if scope.get("method") == "POST" else app
        await chosen(scope, receive, send)

    return dispatch
