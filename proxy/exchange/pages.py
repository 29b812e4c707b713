"""Runs one child exchange for each page of a request that is split, a few at a time, and joins their answers."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from pydantic_core import from_json, to_json

from proxy.core.concurrency import InOrder
from proxy.core.conversation import Conversation, Route
from proxy.core.errors import ProxyError
from proxy.core.json_values import dig
from proxy.core.memory import MIB
from proxy.exchange import coordinates
from proxy.exchange.body import Request
from proxy.exchange.context import Reply, RequestContext
from proxy.exchange.exchange import Exchange
from proxy.exchange.retry import Verdict
from proxy.observe.record import MOST_LOGGED_SIZES, Record
from proxy.reply import events
from proxy.reply.endings import Ending
from proxy.reply.joining import PageAnswer, PageJoiner, add_usage
from proxy.sanitize.split import Split

T = TypeVar("T")
_OPENING_FAILURES = 8  # If this many pages fail before any succeeds, the fault is in the request or the engine.
_BYTES_PER_CALL = MIB  # A drawn page takes about this much until the engine begins its answer.


class PageCalls:
    """The calls for one request."""

    def __init__(self, context: RequestContext, request: Conversation, split: Split) -> None:
        self._context = context
        self._request = request
        self._split = split
        context.record.fixes = {fix.code for fix in split.fixes}

    async def answer(self) -> Reply:
        calls = await self.for_each_page(_answer)
        answers = self._in_their_places(calls)
        opening = await _until_a_success(answers)
        if opening[-1].error:
            await calls.aclose()
            raise opening[0].error or opening[-1].error
        joiner = PageJoiner(opening[-1].completion, self._split.wants_json)
        deltas = list(map(joiner.add, opening))
        if not self._request.fields.get("stream"):
            deltas += [joiner.add(answer) async for answer in answers]
            return Reply(to_json(joiner.whole(deltas)), route=Route.CHAT)
        self._context.record.first_token = time.perf_counter()
        first = b"".join(events.encode(joiner.chunk(delta)) for delta in [{"role": "assistant"}, *deltas])
        prompt_tokens = joiner.usage.get("prompt_tokens") or 0
        return Reply(first, self._stream(answers, joiner), route=Route.CHAT, prompt_tokens=prompt_tokens)

    async def for_each_page(self, work: Callable[[RequestContext, Request], Awaitable[T]]) -> InOrder[T]:
        """The memory is reserved here, for as long as the reply takes, so that no page is refused it halfway."""
        whole, pages = self._context, self._split.pages
        # A page's call always streams from the engine, because only then can a loop be cut on every engine.
        pool = replace(whole.pool, settings=whole.pool.settings.model_copy(update={"assemble_replies": True}))

        async def for_page(index: int) -> T:
            async with replace(whole, pool=pool).for_child(str(index + 1)) as context:
                try:
                    return await work(context, Request(self._split.conversation(self._request, pages[index])))
                finally:
                    _add_to_record(whole.record, context.record)

        at_once = min(len(pages), pool.settings.split_concurrency * len(pool.replicas))
        await whole.reservation.add(at_once * _BYTES_PER_CALL)
        results = InOrder((partial(for_page, index) for index in range(len(pages))), at_once)
        whole.scope.push_async_callback(results.aclose)
        return results

    async def _in_their_places(self, answers: InOrder[PageAnswer]) -> AsyncIterator[PageAnswer]:
        for page in self._split.pages:
            yield replace(await anext(answers), place=page.place)

    async def _stream(self, answers: AsyncIterator[PageAnswer], joiner: PageJoiner) -> AsyncIterator[bytes]:
        """A page is sent only once it is whole, since until then it may have to be tried again."""
        async for answer in answers:
            yield events.encode(joiner.chunk(joiner.add(answer)))
        with_usage = bool(dig(self._request.fields, "stream_options", "include_usage"))
        yield b"".join(map(events.encode, [*joiner.last_chunks(with_usage), events.DONE]))


async def _answer(context: RequestContext, request: Request) -> PageAnswer:
    answer, exchange = PageAnswer(), Exchange(context, request, is_page=True)
    try:
        while True:
            reply = await exchange.run()
            assert isinstance(reply, Reply), "A page is not split again."
            answer.completion = from_json((await coordinates.mapped(context, request, reply)).content)
            add_usage(answer.usage, answer.completion.get("usage") or {})
            if not (answer.looped and exchange.try_again(Verdict.LOOPED)):
                break
    except ProxyError as error:
        if not answer.completion:  # An answer that looped is still worth more than none.
            answer.error = error.without_frames()
            context.record.error, context.record.ending = error.code, Ending.BROKEN
    answer.attempts, answer.fixes = max(1, exchange.attempts.calls), context.record.fixes
    context.record.note_usage(answer.usage)
    return answer


async def _until_a_success(answers: AsyncIterator[PageAnswer]) -> list[PageAnswer]:
    """Returns the answers up to the first that has a completion, or else the first few."""
    opening: list[PageAnswer] = []
    async for answer in answers:
        opening.append(answer)
        if not answer.error or len(opening) == _OPENING_FAILURES:
            break
    return opening


def _add_to_record(whole: Record, call: Record) -> None:
    whole.fixes |= call.fixes
    whole.error, whole.cut = call.error or whole.error, call.cut or whole.cut
    whole.add_ending(call.ending)
    whole.images += call.images
    whole.image_tokens_saved += call.image_tokens_saved
    whole.resized += [entry for entry in call.resized if entry not in whole.resized]
    whole.forwarded = min(filter(None, (whole.forwarded, call.forwarded)), default=None)
    whole.image_sizes = [*whole.image_sizes, *call.image_sizes][-MOST_LOGGED_SIZES:]
    whole.prompt_tokens = (whole.prompt_tokens or 0) + (call.prompt_tokens or 0)
    whole.completion_tokens = (whole.completion_tokens or 0) + (call.completion_tokens or 0)
    whole.cached_tokens = (whole.cached_tokens or 0) + (call.cached_tokens or 0)
