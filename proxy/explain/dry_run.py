"""Sanitizes a request without sending it, and finds something to show even for one that is refused."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from proxy.core.conversation import Batch, Conversation, Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.explain import report
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.split import Split
from proxy.settings.schema import StageName

# Its second argument names the stages to skip.
DryRun = Callable[[Conversation | Batch, Sequence[StageName]], Awaitable[EngineCall | Split]]

_FITTING: tuple[StageName, ...] = ("budget", "history", "template", "slices", "detail")
# Without these stages, a request that was refused with this code shows what it would cost as it stands.
_REFUSING_STAGES: dict[ErrorCode, Sequence[StageName]] = {
    ErrorCode.CONTEXT_LENGTH_EXCEEDED: _FITTING,
    ErrorCode.IMAGE_TOO_LARGE: _FITTING,
    ErrorCode.TOO_MANY_IMAGES: _FITTING,
    ErrorCode.CHAT_TEMPLATE_MISSING: _FITTING,
    ErrorCode.IMAGE_ILLEGIBLE: ("detail",),
}


async def explain(dry_run: DryRun, read: Awaitable[Conversation | Batch], with_data: bool = False) -> Json:
    """A fault of the request is part of the report. Any other error, such as an engine that is down, is raised."""
    request, call, refusal = None, None, None
    try:
        request = await read
        call = await dry_run(request, ())
        if isinstance(split := call, Split):  # The first page stands for all.
            assert isinstance(request, Conversation)
            request, call = split.conversation(request, split.pages[0]), None
            call = await dry_run(request, ())
            assert isinstance(call, EngineCall)
            call.plan.fixes[:0] = split.fixes
    except ProxyError as error:
        if error.status != 400:
            raise
        refusal = error
        if request and error.code in _REFUSING_STAGES:
            with suppress(ProxyError):
                call = await dry_run(request, _REFUSING_STAGES[error.code])
    return await asyncio.to_thread(report.build, call if isinstance(call, EngineCall) else None, refusal, with_data)
