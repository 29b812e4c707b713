"""The way of a request: load media, plan, render, write the engine's dialect, forward, filter the reply."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field
from functools import partial

import httpx
from pydantic_core import to_json

from proxy.allowance import Allowance, Lease
from proxy.conversation import Conversation, Size, Unreadable, parts_of
from proxy.engines import failures
from proxy.engines.failures import EngineError
from proxy.fixes import Fix
from proxy.media.fetch import Fetcher, Resolver
from proxy.media.request import RequestMedia
from proxy.media.workshop import Workshop
from proxy.prediction import Prediction
from proxy.reply.relay import Relay
from proxy.sanitize import budget, pipeline, text_size
from proxy.sanitize.plan import Certainty, Plan, TextSize
from proxy.settings import MIB, Settings
from proxy.upstreams import client
from proxy.upstreams.limits import Limits
from proxy.upstreams.snapshot import ServedModel
from proxy.upstreams.upstream import Served, Upstream

_COUNTED_AT_ONCE = 100_000  # characters


@dataclass
class Reply:
    content: bytes  # all of it, or the opening of a stream
    rest: AsyncIterator[bytes] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # the engine's
    fixes: list[Fix] = field(default_factory=list)
    resized: list[tuple[str, Size, Size]] = field(default_factory=list)


class Service:
    def __init__(self, settings: Settings, resolver: Resolver) -> None:
        self.settings = settings
        self.upstream = Upstream(settings)
        self.allowance = Allowance(settings.max_inflight_mib * MIB)
        self._fetcher = Fetcher(settings, resolver)
        self._workshop = Workshop(settings.cache_mib * MIB, settings.max_inflight_megapixels * 1_000_000)

    async def aclose(self) -> None:
        self._workshop.close()
        await self._fetcher.aclose()
        await self.upstream.client.aclose()

    async def models(self, headers: Mapping[str, str]) -> Reply:
        response = await self.upstream.client.open("/v1/models", headers, patience=30)
        content = await client.read(response)
        if response.status_code != 200:
            raise failures.from_body(response.status_code, client.parsed(content), ())
        return Reply(content)

    async def chat(
        self, request: Conversation, headers: Mapping[str, str], lease: Lease, scope: AsyncExitStack
    ) -> Reply:
        """The upstream request stays open until `scope` ends."""
        served = await self.upstream.served(request.fields.get("model"), headers)
        media = RequestMedia(self.settings, self._fetcher, self._workshop, lease)
        prepare = partial(self._prepare, request, served.model, media, headers)

        plan, body = await prepare(served.learned.in_force(served.model, self.settings))
        try:
            return await self._forward(served, plan, body, headers, scope)
        except EngineError as error:
            if not (complaint := error.complaint):
                raise
            prediction = Prediction.of(plan)
            if prediction.exceeds(complaint):
                served.learned.learn(complaint)
            elif complaint.used:
                prediction.compare(served, complaint.used)
            limits = prediction.corrected(served.learned.in_force(served.model, self.settings), complaint)
            plan, second_body = await prepare(limits)
            if second_body == body:
                raise
        return await self._forward(served, plan, second_body, headers, scope)

    async def _prepare(
        self, request: Conversation, model: ServedModel, media: RequestMedia, headers: Mapping[str, str], limits: Limits
    ) -> tuple[Plan, bytes]:
        while True:
            plan = Plan.of(request, model, self.settings, limits)
            pipeline.run(pipeline.BEFORE_LOADING, plan)
            plan.messages = await media.load(plan.messages, plan.fixes)
            pipeline.run(pipeline.AFTER_LOADING, plan)
            plan.text = text_size.upper_bound(plan)
            if not budget.fits_untouched(plan):
                plan.text = await self._count(plan, headers)
            pipeline.run(pipeline.AFTER_COUNTING, plan)
            plan.messages = await media.render(plan.messages, plan.fixes, model.is_clip)
            # An old image that had a good header but did not decode will load as a note next time round.
            if not any(parts_of(plan.messages, Unreadable)):
                return plan, to_json(model.dialect.write(plan.messages, plan.fields, plan.prompting, plan.fixes))

    async def _count(self, plan: Plan, headers: Mapping[str, str]) -> TextSize:
        model, prompt = plan.model, await asyncio.to_thread(text_size.prompt, plan)

        async def encode(text: str) -> list[int] | None:
            if model.tokenizer:
                return await asyncio.to_thread(model.tokenizer.encode, text)
            return await model.dialect.encode(self.upstream.asker(model.name, headers), text)

        total = model.template_surplus
        for start in range(0, len(prompt), _COUNTED_AT_ONCE):
            if total > (plan.limits.context or 0):
                return TextSize(total, Certainty.AT_LEAST)
            if (tokens := await encode(prompt[start : start + _COUNTED_AT_ONCE])) is None:
                return text_size.estimate(prompt)
            total += len(tokens)
        return TextSize(total, Certainty.COUNTED)

    async def _forward(
        self, served: Served, plan: Plan, body: bytes, headers: Mapping[str, str], scope: AsyncExitStack
    ) -> Reply:
        try:
            return await self._send(served, plan, body, headers, scope)
        except EngineError as error:
            if not (plan.visuals and plan.model.dialect.asks_to_resend(error)):
                raise
        return await self._send(served, plan, body, headers, scope)

    async def _send(
        self, served: Served, plan: Plan, body: bytes, headers: Mapping[str, str], scope: AsyncExitStack
    ) -> Reply:
        try:
            response = await self.upstream.client.open("/v1/chat/completions", headers, body)
        except client.Unreachable as error:
            self.upstream.lost(error.message)
            raise
        async with AsyncExitStack() as attempt:
            await attempt.enter_async_context(aclosing(response))
            if response.status_code != 200:
                raise plan.model.dialect.error_from(response.status_code, client.parsed(await client.read(response)))
            relay = Relay(plan, partial(Prediction.of(plan).compare, served))
            if response.headers.get("content-type", "").startswith("text/event-stream"):
                # Older engines report an overflow as the first event, so the client's status waits for that.
                rest = await attempt.enter_async_context(aclosing(relay.stream(_chunks(response))))
                content = await anext(rest)
            else:
                content, rest = relay.whole(await client.read(response)), None
            scope.push_async_exit(attempt.pop_all())
        resized = [(v.path, v.original, v.size) for v in plan.visuals if v.size != v.original]
        return Reply(content, rest, response.headers, plan.fixes, resized)


async def _chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    with client.connection_errors():
        async for chunk in response.aiter_bytes():
            yield chunk
