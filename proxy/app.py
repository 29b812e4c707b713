"""Wiring."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from fastapi import FastAPI

from proxy.api import routes
from proxy.media.fetch import Resolver, system_resolver
from proxy.service import Service
from proxy.settings import Settings


def create_app(settings: Settings, resolver: Resolver = system_resolver) -> FastAPI:
    service = Service(settings, resolver)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with aclosing(service):
            watching = asyncio.create_task(service.upstream.watch())
            yield
            watching.cancel()
            await asyncio.wait([watching])

    app = FastAPI(lifespan=lifespan, openapi_url=None, redirect_slashes=False)
    routes.install(app, service)
    return app
