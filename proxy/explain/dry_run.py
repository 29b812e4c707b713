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

DryRun = Callable[
    [Conversation | Batch, Sequence[StageName]], Awaitable[EngineCall | Split]
]  # It skips the named stages.

_OVER_A_LIMIT = (
    ErrorCode.CONTEXT_LENGTH_EXCEEDED,
    ErrorCode.IMAGE_TOO_LARGE,
    ErrorCode.TOO_MANY_IMAGES,
    ErrorCode.CHAT_TEMPLATE_MISSING,
)
_STAGES_THAT_FIT_OR_REFUSE: tuple[StageName, ...] = ("budget", "history", "template", "slices", "detail")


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
        if request and error.code in _OVER_A_LIMIT:
            with suppress(ProxyError):  # This shows what the request would cost as it stands.
                call = await dry_run(request, _STAGES_THAT_FIT_OR_REFUSE)
        elif request and error.code is ErrorCode.IMAGE_ILLEGIBLE:
            with suppress(ProxyError):
                call = await dry_run(request, ("detail",))
    return await asyncio.to_thread(report.build, call if isinstance(call, EngineCall) else None, refusal, with_data)
