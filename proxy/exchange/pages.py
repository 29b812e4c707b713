"""Runs one child exchange for each page of a request that is split, a few at a time, and joins their answers."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import TypeVar

from pydantic_core import from_json, to_json

from proxy.core.concurrency import InOrder
from proxy.core.conversation import Conversation, EncodedImage, Json, Route
from proxy.core.errors import ProxyError
from proxy.core.json_values import dig
from proxy.core.memory import MIB
from proxy.exchange import coordinates, whole_image
from proxy.exchange.body import Request
from proxy.exchange.context import Reply, RequestContext
from proxy.exchange.exchange import Exchange
from proxy.exchange.retry import Verdict
from proxy.exchange.transcription import PageReader
from proxy.reply import events
from proxy.reply.endings import Ending, ending_of
from proxy.reply.joining import PageAnswer, PageJoiner, add_usage
from proxy.sanitize.split import Page, Split

T = TypeVar("T")
_OPENING_FAILURES = 8  # If this many pages fail before any succeeds, the fault is in the request or the engine.
_BYTES_PER_CALL = MIB  # A drawn page takes about this much until the engine begins its answer.


class PageCalls:
    """The calls for one request."""

    def __init__(self, context: RequestContext, request: Conversation, split: Split) -> None:
        # A page's call always streams from the engine, because only then can a loop be cut on every engine.
        pool = replace(context.pool, settings=context.pool.settings.model_copy(update={"assemble_replies": True}))
        self._context = replace(context, pool=pool)
        self._request = request
        self._split = split
        self._at_once = pool.settings.split_concurrency * len(pool.replicas)
        self._slots = asyncio.Semaphore(self._at_once)  # The parts of one page count as calls too.
        context.record.fixes = {fix.code for fix in split.fixes}

    async def answer(self) -> Reply:
        answers = await self._for_each_page(self._answer)
        opening = await _until_a_success(answers)
        if not opening[-1].completion and (errors := [each.error for each in opening if each.error]):
            await answers.aclose()
            raise errors[0]
        record, split = self._context.record, self._split
        head = {"id": f"chatcmpl-{record.request_id}", "created": int(time.time())}
        head["model"] = self._request.fields.get("model") or record.model
        joiner = PageJoiner(head, opening[-1], len(split.pages), split.wants_json)
        chunks = [self._add(joiner, answer) for answer in opening]
        if not self._request.fields.get("stream"):
            chunks += [self._add(joiner, answer) async for answer in answers]
            return Reply(to_json(joiner.whole(chunks)), route=Route.CHAT)
        record.first_token = time.perf_counter()
        first = b"".join(map(events.encode, [joiner.chunk({"role": "assistant"}), *chunks]))
        prompt_tokens = joiner.usage.get("prompt_tokens") or 0
        return Reply(first, self._stream(answers, joiner), route=Route.CHAT, prompt_tokens=prompt_tokens)

    async def for_each_page(self, work: Callable[[RequestContext, Request], Awaitable[T]]) -> InOrder[T]:
        def for_page(context: RequestContext, page: Page) -> Awaitable[T]:
            return work(context, Request(self._split.conversation(self._request, page)))

        return await self._for_each_page(for_page)

    async def _for_each_page(self, work: Callable[[RequestContext, Page], Awaitable[T]]) -> InOrder[T]:
        """The memory is reserved here, for as long as the reply takes, so that no page is refused it halfway."""
        whole, pages = self._context, self._split.pages

        async def for_page(position: int, page: Page) -> T:
            async with whole.for_child(str(position)) as context:
                try:
                    return await work(context, page)
                finally:
                    whole.record.add_child(context.record, page.number)
                    whole.record.upstream = context.record.upstream or whole.record.upstream

        at_once = min(len(pages), self._at_once)
        await whole.reservation.add(at_once * _BYTES_PER_CALL)
        results = InOrder((partial(for_page, *each) for each in enumerate(pages, 1)), at_once)
        whole.scope.push_async_callback(results.aclose)
        return results

    async def _answer(self, context: RequestContext, page: Page) -> PageAnswer:
        if self._split.transcription:
            answer = await self._transcribed(context, page)
        else:
            answer = await _call(context, self._split.conversation(self._request, page), may_warm=True)
        record = context.record
        record.fixes, record.error = answer.fixes, answer.error.code if answer.error else None
        record.cut, record.finish_reason = "loop" if answer.looped else None, None
        record.ending = Ending.BROKEN if answer.error else ending_of(answer.finish_reason)
        record.add_finish_reason(answer.finish_reason)
        return replace(answer, place=page.place)

    async def _transcribed(self, context: RequestContext, page: Page) -> PageAnswer:
        numbers, rules = count(1), self._split.transcription
        assert rules

        async def call(image: EncodedImage, most_letters: int | None, may_warm: bool) -> PageAnswer:
            request = self._split.conversation(self._request, replace(page, image=image), most_letters)
            async with self._slots, context.for_child(str(next(numbers))) as child:
                try:
                    return await _call(child, request, may_warm)
                finally:
                    context.record.add_child(child.record)
                    context.record.upstream = child.record.upstream

        work = context.media.for_request(context.pool.settings, context.reservation).pages
        try:
            evidence = await work.evidence(page.image)
            return await PageReader(page.image, evidence, rules, work, call, context.record).read()
        except ProxyError as error:
            return PageAnswer(error=error.at(page.path).without_frames())

    def _add(self, joiner: PageJoiner, answer: PageAnswer) -> Json:
        chunk, record = joiner.add(answer), self._context.record
        record.verdicts.append((answer.place["page"], joiner.entries[-1]["verdict"]))
        return chunk

    async def _stream(self, answers: AsyncIterator[PageAnswer], joiner: PageJoiner) -> AsyncIterator[bytes]:
        """A page is sent only once it is whole, since until then it may have to be tried again."""
        async for answer in answers:
            yield events.encode(self._add(joiner, answer))
        with_usage = bool(dig(self._request.fields, "stream_options", "include_usage"))
        yield b"".join(map(events.encode, [*joiner.last_chunks(with_usage), events.DONE]))


async def _call(context: RequestContext, conversation: Conversation, may_warm: bool) -> PageAnswer:
    """With `may_warm`, an answer that loops is asked for again at a higher temperature."""
    answer, request = PageAnswer(), Request(conversation)
    exchange = Exchange(context, request, is_page=True)
    try:
        while True:
            reply = await exchange.run()
            assert isinstance(reply, Reply), "A page is not split again."
            reply = await whole_image.if_it_points(context, request, reply)
            answer.completion = from_json((await coordinates.mapped(context, request, reply)).content)
            add_usage(answer.usage, answer.completion.get("usage") or {})
            if not (answer.looped and may_warm and exchange.try_again(Verdict.LOOPED)):
                break
    except ProxyError as error:
        if not answer.completion:  # An answer that looped is still worth more than none.
            answer.error = error.without_frames()
    answer.attempts, answer.fixes = max(1, context.record.engine_calls), context.record.fixes
    context.record.note_usage(answer.usage)
    return answer


async def _until_a_success(answers: AsyncIterator[PageAnswer]) -> list[PageAnswer]:
    """Returns the answers up to the first that has a completion, or else up to the first few failures."""
    opening: list[PageAnswer] = []
    async for answer in answers:
        opening.append(answer)
        if answer.completion or sum(bool(each.error) for each in opening) == _OPENING_FAILURES:
            break
    return opening
