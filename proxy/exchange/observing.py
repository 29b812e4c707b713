"""`--observe-only`: what the proxy would have done to a request, and how the engine answered it as it came."""

import re
from collections.abc import AsyncIterator
from dataclasses import replace

from proxy.core.conversation import Conversation
from proxy.core.errors import ProxyError
from proxy.exchange import relay
from proxy.exchange.body import Request
from proxy.exchange.context import Reply, RequestContext
from proxy.exchange.exchange import Exchange
from proxy.observe.record import Record
from proxy.reply.endings import ending_of
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.split import Split

# Inside a JSON string, these quotes would be escaped. So a model's text cannot match.
_FINISH_REASON = re.compile(rb'"finish_reason": ?"(\w+)"')


async def note_dry_run(context: RequestContext, request: Request) -> None:
    """Notes what would be fixed, refused and sent. Of a request that would be split, the first page stands for all."""
    record = context.record
    try:
        whole = await request.read()
        outcome = await _dry_run(context, request)
        record.would_fix = sorted({fix.code for fix in outcome.fixes})
        if isinstance(outcome, Split):
            assert isinstance(whole, Conversation)
            record.would_split = len(outcome.pages)
            outcome = await _dry_run(context, Request(outcome.conversation(whole, outcome.pages[0])))
        assert isinstance(outcome, EngineCall)
        record.would_fix = sorted({*record.would_fix, *(fix.code for fix in outcome.fixes)})
        record.would_send = relay.sizes_of(outcome.summary())
    except ProxyError as error:
        if not record.would_split:  # One page that fails does not refuse a document.
            record.would_refuse = error.code


def watched(reply: Reply, record: Record) -> Reply:
    """Returns the same reply. Its finish reason and its usage are noted as it passes."""
    if reply.rest is None:
        _note_finish(reply.content, record)
        return reply

    async def pieces(rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        tail = b""
        async for piece in rest:
            tail = (tail + piece)[-relay.USAGE_WITHIN :]
            yield piece
        _note_finish(tail, record)
        record.note_usage(relay.usage_in(tail))

    return replace(reply, rest=pieces(reply.rest))


async def _dry_run(context: RequestContext, request: Request) -> EngineCall | Split:
    exchange = Exchange(context, request)
    try:
        return await exchange.dry_run()
    finally:
        exchange.attempts.end()


def _note_finish(content: bytes, record: Record) -> None:
    for reason in _FINISH_REASON.findall(content):
        record.add_finish_reason(reason.decode())
        record.add_ending(ending_of(reason.decode()))
