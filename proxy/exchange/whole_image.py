"""A point or a box must refer to the client's own image. So an answer that has one is never taken from slices."""

from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import replace

from pydantic_core import from_json

from proxy.checking import markup
from proxy.core.conversation import Conversation
from proxy.exchange.body import Request
from proxy.exchange.context import Reply, RequestContext
from proxy.exchange.exchange import Exchange
from proxy.observe.record import Retry
from proxy.reply import events
from proxy.reply.mapping import slots_in


async def if_it_points(context: RequestContext, request: Request, reply: Reply) -> Reply:
    """Returns the reply, or one that was given without the slices. A stream is held back until that is known."""
    if not (reply.call and reply.call.may_point_at_slices):
        return reply
    content = b"".join([piece async for piece in reply.pieces()])
    parsed = [event async for event in events.parsed(_only(content))] if reply.rest else [from_json(content)]
    texts: dict[tuple[int, str], str] = defaultdict(str)
    for slot in (slot for event in parsed for slot in slots_in(event) if "reasoning" not in slot.key):
        texts[slot.choice, slot.key] += slot.holder[slot.field]
    if not any(map(markup.has_places, texts.values())):
        return replace(reply, content=content, rest=reply.rest and _only(b""))
    context.record.retries.append(Retry("pointed_at_slices", context.record.upstream or ""))
    sliced = await request.read()
    assert isinstance(sliced, Conversation)
    unsliced = request.with_same_media(replace(sliced, options=replace(sliced.options, slices="off")))
    second = await Exchange(context, unsliced).run()
    assert isinstance(second, Reply)
    return second


async def _only(piece: bytes) -> AsyncIterator[bytes]:
    yield piece
