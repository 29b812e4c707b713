"""Builds the ASGI application from its settings."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import TextIO

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from proxy.exchange.service import Service
from proxy.media.fetch import Resolver, system_resolver
from proxy.observe import Observer
from proxy.server import headers, lifecycle, routes
from proxy.settings.schema import Settings
from proxy.settings.sources import Sources


def create_app(
    settings: Settings,
    resolver: Resolver = system_resolver,
    sources: Sources | None = None,
    request_log: TextIO | None = None,
) -> ASGIApp:
    """With `sources`, the settings are loaded again whenever their files change."""
    settings.require_engine()
    observer = Observer(settings, request_log)
    service = Service(settings, resolver, observer.metrics.count_lookup)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Service]]:
        lifecycle.drain_on_sigterm(service)
        async with aclosing(service), lifecycle.capturing(service, settings):
            service.router.start()
            tasks = [asyncio.create_task(lifecycle.sample_status(service, observer))]
            if sources:
                tasks.append(asyncio.create_task(lifecycle.reload_on_change(service, sources)))
            yield {"service": service}  # for `connection.Connection`
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await lifecycle.wait_for_last_words(observer)
        observer.close()

    app = FastAPI(
        lifespan=lifespan,
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    served = routes.serving(app, service, observer)
    if not settings.allow_origin:
        return served
    return CORSMiddleware(
        served, settings.allow_origin, allow_methods=["GET", "POST"], allow_headers=["*"], expose_headers=headers.OURS
    )
