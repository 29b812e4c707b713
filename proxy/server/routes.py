"""The routes. The engine's others are 404 unless `--allow-route` lists them: see `refused.py`."""

from functools import partial

from fastapi import FastAPI
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import request_response
from starlette.types import ASGIApp, Receive, Scope, Send

from proxy.core.conversation import Route
from proxy.core.errors import ErrorCode, ProxyError
from proxy.exchange.context import Reply
from proxy.exchange.service import Service
from proxy.formats import FORMATS
from proxy.observe import Observer
from proxy.server import captures, descriptions, explaining, handlers, inspector, lookups, probes, refused
from proxy.server.endpoint import Endpoint, HttpContext

_GET, _POST = ("GET", "HEAD"), ("POST",)
_LONGEST_LOGGED_PATH = 128
# On these, --allow-route has no effect. On any other it wins, and the engine gets the request as it came.
_NEVER_PASSED_ON = frozenset(
    [
        *(Route.CHAT, Route.COMPLETIONS, Route.EMBEDDINGS, Route.RESPONSES, Route.MESSAGES, "/v1/models"),
        *("/proxy/explain", "/proxy/capture", "/proxy/ui", "/healthz", "/readyz", "/metrics"),
    ]
)


def serving(app: FastAPI, service: Service, observer: Observer) -> ASGIApp:
    """Gives `app` its routes, and returns what is to be served."""
    endpoint = partial(Endpoint, service, observer)
    pass_on = endpoint(partial(handlers.pass_on, service))
    not_found = endpoint(_not_found, label="other", needs_key=False)
    wrong_method = endpoint(_wrong_method, label="other", needs_key=False)

    def add(path: str, methods: tuple[str, ...], served: ASGIApp) -> None:
        app.add_route(path, _ForMethods(methods, served, wrong_method))  # type: ignore[arg-type]

    async def metrics(_: Request) -> Response:
        observer.sample(service.status())
        return Response(await run_in_threadpool(observer.metrics.exposition), media_type=observer.metrics.content_type)

    async def ui(scope: Scope, receive: Receive, send: Send) -> None:
        await (not_found if service.router.settings.no_ui else inspector.page())(scope, receive, send)

    for route, wire in FORMATS.items():
        add(route, _POST, endpoint(partial(handlers.sanitize, service, route), wire.error))
    for path, methods in (("/v1/responses/{response_id}", _GET), ("/v1/responses/{response_id}/cancel", _POST)):
        add(path, methods, endpoint(partial(lookups.stored_response, service), label=path))
    add("/v1/models", _GET, endpoint(lookups.models))
    add("/v1/models/{model:path}", _GET, endpoint(lookups.model, label="/v1/models/{model}"))
    for paths, methods in ((descriptions.BY_GET, _GET), (descriptions.BY_POST, _POST)):
        for path in paths:
            add(path, methods, endpoint(partial(descriptions.handle, service)))
    add("/load", _GET, endpoint(lookups.load))
    add("/version", _GET, pass_on)
    add("/detokenize", _POST, pass_on)
    add("/v1/encode", _POST, pass_on)
    add("/proxy/explain", _POST, endpoint(partial(explaining.handle, service)))
    add("/proxy/capture", _GET, endpoint(partial(captures.show, service)))
    add("/proxy/ui", _GET, ui)
    add("/healthz", _GET, request_response(probes.healthz))
    add("/readyz", _GET, request_response(partial(probes.readyz, service)))
    add("/health", _GET, request_response(partial(probes.health, service)))
    add("/ping", (*_GET, *_POST), request_response(partial(probes.health, service)))
    add("/metrics", _GET, request_response(metrics))
    add("/metrics/engine", _GET, endpoint(lookups.engine_metrics))
    app.router.default = not_found

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        """Requests go straight to the router, or every chunk of a stream would pass through FastAPI's middleware."""
        if scope["type"] == "lifespan":
            await app(scope, receive, send)
        elif scope["type"] == "http":
            is_listed = scope["path"] in service.router.settings.allow_route and scope["path"] not in _NEVER_PASSED_ON
            await (pass_on if is_listed else app.router)(scope, receive, send)

    return dispatch


class _ForMethods:
    """Starlette's own check of the method would not answer in our shape, nor leave a line in the log."""

    def __init__(self, methods: tuple[str, ...], served: ASGIApp, otherwise: ASGIApp) -> None:
        self._methods, self._served, self._otherwise = methods, served, otherwise

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._served if scope["method"] in self._methods else self._otherwise)(scope, receive, send)


async def _not_found(http: HttpContext) -> Reply:
    path = http.record.path = http.request.scope["path"][:_LONGEST_LOGGED_PATH]
    if reason := refused.reason_for(path):
        problem = f"The proxy does not serve this route, because {reason}."
    else:
        problem = "The proxy has no such route. Is the client's base_url http://HOST:PORT/v1?"
    raise ProxyError(ErrorCode.NOT_FOUND, f"{problem} To pass a route on to the engine unchecked, set --allow-route.")


async def _wrong_method(http: HttpContext) -> Reply:
    http.record.path = http.request.scope["path"][:_LONGEST_LOGGED_PATH]
    raise ProxyError(ErrorCode.NOT_FOUND, f"This route takes no {http.request.method}.", status=405)
