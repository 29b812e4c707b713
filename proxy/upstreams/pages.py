"""Makes one engine call for each page of a request that is split, a few at a time. Other requests pass straight on."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import TypeVar

from pydantic_core import from_json, to_json

from proxy.core.concurrency import InOrder
from proxy.core.conversation import Batch, Conversation, Json, Route
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.json_values import dig
from proxy.core.memory import MIB, Reservation
from proxy.observe.record import MOST_LOGGED_SIZES, Record
from proxy.reply import assembly, events
from proxy.reply.pages import PageAnswer, PageJoiner, add_usage
from proxy.sanitize.split import NeedsSplitting, Page, Split
from proxy.upstreams.forwarding import Reply, RequestContext
from proxy.upstreams.service import Service, TokenCount
from proxy.upstreams.spool import HeldRequest

T = TypeVar("T")
RETRY_PAUSE_SECONDS = 1.0  # A page waits this long for an engine that is busy or down.
_LOOP_TEMPERATURE_STEP = 0.2
_HIGHEST_TEMPERATURE = 2.0
_OPENING_FAILURES = 8  # If this many pages fail before any succeeds, the fault is in the request or the engine.
_BYTES_PER_CALL = MIB  # A drawn page takes about this much until the engine begins its answer.


async def complete(service: Service, context: RequestContext, held: HeldRequest[Conversation | Batch]) -> Reply:
    """As `Service.answer`. The reply to a request that is split is in the chat route's format."""
    try:
        return await service.answer(context, held)
    except NeedsSplitting as needed:
        split = needed.split
    request = await held.get()
    assert isinstance(request, Conversation)
    try:
        return await _PageCalls(service, context, request, split).complete()
    except ProxyError as error:
        if split.is_editable or error.status != 400:
            raise
    # Nobody can take these pages back. An ordinary call puts a note in the place of what cannot be sent.
    context.record.error = context.record.prompt_tokens = None
    return await service.complete(context, replace(request, page_options=replace(request.page_options, split="off")))


async def count_tokens(service: Service, context: RequestContext, request: Conversation | Batch) -> TokenCount:
    """As `Service.count_tokens`. A request that is split counts as the sum of its pages' prompts."""
    try:
        return await service.count_tokens(context, request)
    except NeedsSplitting as needed:
        split = needed.split
    assert isinstance(request, Conversation)
    return await _PageCalls(service, context, request, split).count_tokens()


class _PageCalls:
    """The calls for one request."""

    def __init__(self, service: Service, context: RequestContext, request: Conversation, split: Split) -> None:
        self._service = service
        self._context = context
        self._request = request
        self._split = split
        self._calls_made = 0
        context.record.fixes = sorted({fix.code for fix in split.fixes})

    async def complete(self) -> Reply:
        answers = await self._for_each_page(self._answer)
        opening = await _until_a_success(answers)
        joiner = PageJoiner(opening[-1].completion, self._split.wants_json)
        deltas = list(map(joiner.add, opening))
        if not self._request.fields.get("stream"):
            deltas += [joiner.add(answer) async for answer in answers]
            return Reply(to_json(joiner.whole(deltas)), route=Route.CHAT)
        self._context.record.first_token = time.perf_counter()
        first = b"".join(events.encode(joiner.chunk(delta)) for delta in [{"role": "assistant"}, *deltas])
        prompt_tokens = joiner.usage.get("prompt_tokens") or 0
        return Reply(first, self._stream(answers, joiner), route=Route.CHAT, prompt_tokens=prompt_tokens)

    async def count_tokens(self) -> TokenCount:
        async def count(page: Page) -> TokenCount:
            async with self._context_for_a_call() as context:
                return await self._service.count_tokens(context, self._split.conversation(self._request, page))

        counts = [each async for each in await self._for_each_page(count)]
        return TokenCount(sum(each.tokens for each in counts), all(each.by_engine for each in counts))

    async def _stream(self, answers: InOrder[PageAnswer], joiner: PageJoiner) -> AsyncIterator[bytes]:
        """A page is sent only once it is whole, since until then it may have to be tried again."""
        async for answer in answers:
            yield events.encode(joiner.chunk(joiner.add(answer)))
        with_usage = bool(dig(self._request.fields, "stream_options", "include_usage"))
        yield b"".join(map(events.encode, [*joiner.last_chunks(with_usage), events.DONE]))

    async def _for_each_page(self, work: Callable[[Page], Awaitable[T]]) -> InOrder[T]:
        """The memory is reserved here, for as long as the reply takes, so that no page is refused it halfway."""
        context, pages = self._context, self._split.pages
        at_once = min(len(pages), context.pool.settings.split_concurrency * len(context.pool.replicas))
        await context.reservation.add(at_once * _BYTES_PER_CALL)
        results = InOrder((partial(work, page) for page in pages), at_once)
        context.scope.push_async_callback(results.aclose)
        return results

    async def _answer(self, page: Page) -> PageAnswer:
        answer = PageAnswer(page.place)
        await self._attempt(page, answer, {})
        if answer.error:
            await asyncio.sleep(RETRY_PAUSE_SECONDS if answer.error.status in (429, 503) else 0)
            await self._attempt(page, answer, {})
        elif answer.looped:
            warmer = min(self._split.temperature + _LOOP_TEMPERATURE_STEP, _HIGHEST_TEMPERATURE)
            await self._attempt(page, answer, {"temperature": round(warmer, 3)})
        if answer.error:
            self._context.record.error = answer.error.code
        if answer.looped:
            self._context.record.cut = "loop"
        return answer

    async def _attempt(self, page: Page, answer: PageAnswer, changes: Json) -> None:
        """The engine always streams, because only then can a loop be cut on every engine."""
        request = self._split.conversation(self._request, page)
        fields = {**request.fields, **changes, "stream": True, "stream_options": {"include_usage": True}}
        request = replace(request, fields=fields, features=replace(request.features, early_usage=False))
        answer.attempts += 1
        async with self._context_for_a_call() as context:
            try:
                reply = await self._service.complete(context, request)
                completion = await assembly.assembled(reply.pieces()) if reply.rest else from_json(reply.content)
                _check_finished(completion)
            except ProxyError as error:
                if not answer.completion:  # An answer that looped is still worth more than none.
                    answer.error = error.without_frames()
            else:
                answer.completion, answer.error = completion, None
                add_usage(answer.usage, completion.get("usage") or {})
            answer.fixes |= set(context.record.fixes)

    @asynccontextmanager
    async def _context_for_a_call(self) -> AsyncIterator[RequestContext]:
        """Each call frees its replica when it ends. It has its own id, since engines take that for the call's name."""
        whole = self._context
        self._calls_made += 1
        record = Record(whole.record.route, f"{whole.record.request_id}-{self._calls_made}")
        headers = {**whole.headers, "x-request-id": record.request_id}
        try:
            async with AsyncExitStack() as scope:
                reservation = Reservation.unlimited(whole.reservation.client)
                yield replace(whole, headers=headers, reservation=reservation, scope=scope, record=record)
        finally:
            _add_to_record(whole.record, record)


async def _until_a_success(answers: InOrder[PageAnswer]) -> list[PageAnswer]:
    """Returns the answers up to the first that has a completion. Without one, the client gets the first error."""
    opening: list[PageAnswer] = []
    async for answer in answers:
        opening.append(answer)
        if not answer.error:
            return opening
        if len(opening) == _OPENING_FAILURES:
            break
    await answers.aclose()
    assert opening[0].error
    raise opening[0].error


def _check_finished(completion: Json) -> None:
    """An engine that gives up on an answer still sends the text so far, with status 200."""
    if any(choice.get("finish_reason") in ("abort", "error") for choice in completion.get("choices") or ()):
        raise ProxyError(ErrorCode.ENGINE_ERROR, "The engine broke off its answer.")


def _add_to_record(whole: Record, call: Record) -> None:
    whole.fixes = sorted({*whole.fixes, *call.fixes})
    whole.images += call.images
    whole.image_tokens_saved += call.image_tokens_saved
    whole.resized += [entry for entry in call.resized if entry not in whole.resized]
    whole.forwarded = min(filter(None, (whole.forwarded, call.forwarded)), default=None)
    whole.image_sizes = [*whole.image_sizes, *call.image_sizes][-MOST_LOGGED_SIZES:]
    whole.prompt_tokens = (whole.prompt_tokens or 0) + (call.prompt_tokens or 0)
    whole.completion_tokens = (whole.completion_tokens or 0) + (call.completion_tokens or 0)
    whole.cached_tokens = (whole.cached_tokens or 0) + (call.cached_tokens or 0)
