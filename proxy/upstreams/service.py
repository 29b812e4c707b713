"""The way of a request: choose a replica, prepare, forward, and on a newly learned limit do both once more."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from proxy.core.conversation import Batch, Conversation
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.memory import Allowance
from proxy.discovery.limits import Limits
from proxy.engines.failures import EngineError, Limit
from proxy.media.fetch import Fetcher, Resolver
from proxy.media.request import RequestMedia
from proxy.media.workers import Workshop
from proxy.reply import stored
from proxy.sanitize.prediction import Prediction, with_measured_cost
from proxy.sanitize.sanitizer import Prepared, prepare
from proxy.sanitize.stages import grounding
from proxy.settings.schema import MIB, Settings
from proxy.upstreams import client, forwarding
from proxy.upstreams.forwarding import Call, Reply
from proxy.upstreams.raw_request import RawRequest
from proxy.upstreams.router import Router
from proxy.upstreams.upstream import Served, Upstream

T = TypeVar("T")
_WARM_UP_SECONDS = 30
_STARTED_AT_ONCE = 16


class Service:
    def __init__(self, settings: Settings, resolver: Resolver, count_lookup: Callable[[bool], None]) -> None:
        self._connections = client.Connections()
        self._fetcher = Fetcher(resolver)
        self._workshop = Workshop(settings.cache_mib * MIB, settings.max_inflight_megapixels * 1_000_000, count_lookup)
        self.allowance = Allowance(settings.max_inflight_mib * MIB)
        self.router = Router(settings, self._connections.client)
        self.draining = False
        self._starting = asyncio.Semaphore(_STARTED_AT_ONCE)

    async def aclose(self) -> None:
        await self.router.stop()
        self._workshop.close()
        await self._fetcher.aclose()
        await self._connections.aclose()

    async def reconfigure(self, settings: Settings) -> None:
        """The new engines are asked before they take over, so that readiness does not flicker."""
        router = Router(settings, self._connections.client, self.router.adapters)
        router.start()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(router.checked(), _WARM_UP_SECONDS)
            self.router, router = router, self.router
        finally:
            await router.stop()

    async def take_turn(self) -> None:
        """Spreads a burst over rounds of the event loop. In one, it would stall streams and time out connections."""
        await self._starting.acquire()
        asyncio.get_running_loop().call_soon(self._starting.release)

    async def answer(self, call: Call, request: Conversation | Batch) -> Reply:
        media = self._media(call)

        async def on(upstream: Upstream) -> Reply:
            served = await self._served(call, upstream, _model_in(request))
            prepared = await self._prepare_to_send(call, upstream, served, request, media)
            retried_for: set[Limit] = set()
            while True:
                try:
                    return await forwarding.forward(call, upstream, served, prepared)
                except EngineError as error:
                    complaint = error.complaint
                    if not complaint or complaint.kind in retried_for:
                        raise
                    retried_for.add(complaint.kind)
                    prediction = Prediction.of(prepared.plan)
                    if prediction.exceeds(complaint):
                        served.learned.learn(complaint)
                    elif complaint.used:
                        prediction.compare(served, complaint.used)
                    limits = prediction.corrected(_limits(call, served), complaint)
                    refused = prepared.body
                    prepared = await self._prepare_to_send(call, upstream, served, request, media, limits)
                    if prepared.body == refused:
                        raise

        return await self._on_a_replica(call, on)

    async def count_tokens(self, call: Call, request: Conversation | Batch) -> int:
        """The size of the prompt that `answer` would send. The engine counts it if it can, images and all."""

        async def on(upstream: Upstream) -> int:
            served = await self._served(call, upstream, _model_in(request))
            by_engine = served.model.dialect.counts_prompts
            prepared = await self._prepare(call, upstream, served, request, self._media(call), None, not by_engine)
            if by_engine:
                return int(client.parsed((await forwarding.forward(call, upstream, served, prepared)).content)["count"])
            forwarding.note_plan(call.record, prepared)
            prediction = Prediction.of(prepared.plan)
            return prepared.plan.text.tokens + prediction.image_tokens + prediction.between_frames

        return await self._on_a_replica(call, on)

    async def fetch_stored(self, call: Call, method: str, path: str, after: int) -> Reply:
        async def on(upstream: Upstream) -> Reply:
            served = await upstream.served(call.pool.engine_model, call.headers)
            return await forwarding.fetch_stored(call, upstream, served, method, path, after)

        return await self._on_a_replica(call, on)

    async def rehearse(self, call: Call, request: Conversation | Batch) -> Prepared:
        """All that `answer` would do before it forwards, with the text always counted."""

        async def on(upstream: Upstream) -> Prepared:
            served = await self._served(call, upstream, _model_in(request))
            return await self._prepare(call, upstream, served, request, self._media(call), always_count=True)

        return await self._on_a_replica(call, on)

    async def observe(self, call: Call, read: Callable[[], Conversation | Batch]) -> None:
        """Notes in the record what would be fixed or refused."""
        try:
            call.record.would_fix = sorted({fix.code for fix in (await self.rehearse(call, read())).fixes})
        except ProxyError as error:
            call.record.would_refuse = error.code

    async def pass_on(self, call: Call, request: RawRequest) -> Reply:
        """The request as it came, but for an alias, which the engine would not know."""

        async def on(upstream: Upstream) -> Reply:
            sent = request
            if call.pool.name and request.model is not None:
                await self._served(call, upstream, None)
                sent = request.for_model(upstream.engine_name or call.pool.name)
            return await forwarding.pass_on(call, upstream, sent.method, sent.target, sent.body)

        return await self._on_a_replica(call, on)

    async def _on_a_replica(self, call: Call, work: Callable[[Upstream], Awaitable[T]]) -> T:
        """Moves on to the next replica only if this one never got the request, or lacks the response that it names."""
        replicas = call.pool.by_preference()
        for upstream in replicas:
            call.record.upstream = upstream.client.root
            upstream.occupy()
            try:
                result = await work(upstream)
            except BaseException as error:
                upstream.vacate()
                if isinstance(error, client.Unreachable):
                    upstream.lost(error.message)
                elif not _is_unknown_response(error):
                    raise
                if upstream is replicas[-1]:
                    raise
            else:
                call.scope.callback(upstream.vacate)
                return result
        raise AssertionError("a pool has at least one replica")

    def _media(self, call: Call) -> RequestMedia:
        return RequestMedia(call.pool.settings, self._fetcher, self._workshop, call.lease)

    async def _served(self, call: Call, upstream: Upstream, asked_for: str | None) -> Served:
        served = await upstream.served(call.pool.engine_model or asked_for, call.headers)
        call.record.model = call.pool.name or served.model.name
        return served

    async def _prepare_to_send(
        self,
        call: Call,
        upstream: Upstream,
        served: Served,
        request: Conversation | Batch,
        media: RequestMedia,
        limits: Limits | None = None,
    ) -> Prepared:
        """Where coordinates are to be mapped, the engine is first asked whether the images cost what is predicted."""
        ask = upstream.asker(served.model.name, call.headers)
        if isinstance(request, Conversation) and grounding.maps_pixels(served.model, call.pool.settings):
            request = replace(request, stored_sizes=await stored.previous_sizes(request.native, ask))
        prepared = await self._prepare(call, upstream, served, request, media, limits)
        for plan in prepared.plans:
            measured = await with_measured_cost(plan, served, ask)
            if measured.counts_disagree != plan.limits.counts_disagree:  # The history was mapped on a wrong belief.
                return await self._prepare(call, upstream, served, request, media, measured)
            plan.limits = measured
        return prepared

    async def _prepare(
        self,
        call: Call,
        upstream: Upstream,
        served: Served,
        request: Conversation | Batch,
        media: RequestMedia,
        limits: Limits | None = None,
        always_count: bool = False,
    ) -> Prepared:
        if call.pool.name:
            request = _for_model(request, upstream.engine_name)
        ask, limits = upstream.asker(served.model.name, call.headers), limits or _limits(call, served)
        return await prepare(request, served.model, call.pool.settings, limits, media, ask, always_count)


def _is_unknown_response(error: BaseException) -> bool:
    """Only the engine that made a response has stored it."""
    return isinstance(error, ProxyError) and error.code is ErrorCode.NOT_FOUND and error.param == "response_id"


def _model_in(request: Conversation | Batch) -> str | None:
    first = request.items[0] if isinstance(request, Batch) else request
    return first.fields.get("model")


def _for_model(request: Conversation | Batch, name: str | None) -> Conversation | Batch:
    def renamed(item: Conversation) -> Conversation:
        return replace(item, fields={**item.fields, "model": name})

    return (
        replace(request, items=tuple(map(renamed, request.items))) if isinstance(request, Batch) else renamed(request)
    )


def _limits(call: Call, served: Served) -> Limits:
    return served.learned.in_force(served.model, call.pool.settings, served.counts_disagree)
