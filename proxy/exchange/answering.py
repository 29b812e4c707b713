"""What the routes ask for: an answer, or a count of tokens. Each also works for a request that is split."""

from dataclasses import replace

from proxy.core.conversation import Conversation
from proxy.core.errors import ProxyError
from proxy.exchange import coordinates, relay, whole_image
from proxy.exchange.body import Request
from proxy.exchange.context import Reply, RequestContext
from proxy.exchange.exchange import Exchange
from proxy.exchange.pages import PageCalls
from proxy.sanitize.split import Split
from proxy.upstreams.client import parsed


async def answer(context: RequestContext, request: Request) -> Reply:
    """The reply to a request that is split is in the chat route's format."""
    outcome = await Exchange(context, request).run()
    if isinstance(outcome, Reply):
        return await coordinates.mapped(context, request, await whole_image.if_it_points(context, request, outcome))
    whole = await _conversation(request)
    try:
        return await PageCalls(context, whole, outcome).answer()
    except ProxyError as error:
        if outcome.is_editable or error.status != 400:
            raise
    # Nobody can take these pages back. An ordinary call puts a note in the place of what cannot be sent.
    context.record.error = context.record.prompt_tokens = None
    unsplit = replace(whole, options=replace(whole.options, split="off", check=False))
    return await answer(context, request.with_same_media(unsplit))


async def count_tokens(context: RequestContext, request: Request) -> tuple[int, bool]:
    """Returns the size of the prompt that `answer` would send, and whether the engine itself counted it."""
    exchange = Exchange(context, request)
    by_engine = await exchange.engine_counts_prompts()
    outcome = await (exchange.run() if by_engine else exchange.dry_run())
    if isinstance(outcome, Reply):
        return parsed(outcome.content)["count"], True
    if isinstance(outcome, Split):
        counts = await PageCalls(context, await _conversation(request), outcome).for_each_page(count_tokens)
        return sum([tokens async for tokens, _ in counts]), by_engine
    call = outcome.summary()
    relay.note_call(context.record, call)
    return outcome.plan.text.tokens + call.prediction.image_tokens + call.prediction.between_frames, False


async def _conversation(request: Request) -> Conversation:
    whole = await request.read()
    assert isinstance(whole, Conversation), "A batch is never split."
    return whole
