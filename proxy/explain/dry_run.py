"""Rehearses a request, and finds something to show even for one that is refused."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from proxy.core.conversation import Batch, Conversation, Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.explain import report
from proxy.sanitize.sanitizer import EngineCall
from proxy.upstreams.forwarding import RequestContext
from proxy.upstreams.service import Service

_OVER_A_LIMIT = (
    ErrorCode.CONTEXT_LENGTH_EXCEEDED,
    ErrorCode.IMAGE_TOO_LARGE,
    ErrorCode.TOO_MANY_IMAGES,
    ErrorCode.CHAT_TEMPLATE_MISSING,
)


async def explain(
    service: Service, call: RequestContext, read: Callable[[], Conversation | Batch], with_data: bool = False
) -> Json:
    """A fault of the request is part of the report. Any other error, such as an engine that is down, is raised."""
    request, refusal = None, None
    try:
        request = await asyncio.to_thread(read)
        prepared: EngineCall | None = await service.dry_run(call, request)
    except ProxyError as error:
        if error.status != 400:
            raise
        refusal = error
        prepared = await _unfitted(service, call, request) if request and error.code in _OVER_A_LIMIT else None
    return await asyncio.to_thread(report.build, prepared, refusal, with_data)


async def _unfitted(service: Service, call: RequestContext, request: Conversation | Batch) -> EngineCall | None:
    """The plan without the stages that refuse, which shows what the request would cost as it stands."""
    settings = call.pool.settings
    lenient = settings.model_copy(update={"disable": [*settings.disable, "budget", "history", "template"]})
    try:
        return await service.dry_run(replace(call, pool=replace(call.pool, settings=lenient)), request)
    except ProxyError:
        return None
