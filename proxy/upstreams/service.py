"""The way of a request: choose a replica, prepare, forward, and on a newly learned limit do both once more."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from proxy.core.conversation import Batch, Conversation
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.memory import MIB, MemoryLimiter
from proxy.discovery.limits import Limits
from proxy.engines.failures import EngineError, Limit
from proxy.media.fetch import Fetcher, Resolver
from proxy.media.request import RequestMedia
from proxy.media.workers import MediaWorkers
from proxy.reply import stored
from proxy.sanitize.prediction import Prediction, with_measured_cost
from proxy.sanitize.sanitizer import EngineCall, prepare
from proxy.sanitize.stages import grounding
from proxy.settings.schema import Settings
from proxy.upstreams import client, forwarding
from proxy.upstreams.forwarding import Reply, RequestContext
from proxy.upstreams.raw_request import RawRequest
from proxy.upstreams.router import Router
from proxy.upstreams.upstream import ModelState, Upstream

T = TypeVar("T")
_WARM_UP_SECONDS = 30
_STARTED_AT_ONCE = 16


class Service:
    def __init__(self, settings: Settings, resolver: Resolver, count_lookup: Callable[[bool], None]) -> None:
        self._connections = client.Connections()
        self._fetcher = Fetcher(resolver)
        self._workers = MediaWorkers(
            settings.cache_mib * MIB, settings.max_inflight_megapixels * 1_000_000, count_lookup
        )
        self.limiter = MemoryLimiter(settings.max_inflight_mib * MIB)
        self.router = Router(settings, self._connections.client)
        self.draining = False
        self._starting = asyncio.Semaphore(_STARTED_AT_ONCE)

    async def aclose(self) -> None:
        await self.router.stop()
        self._workers.close()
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

    async def throttle_admission(self) -> None:
        """Spreads a burst over rounds of the event loop. In one, it would stall streams and time out connections."""
        await self._starting.acquire()
        asyncio.get_running_loop().call_soon(self._starting.release)

    async def complete(self, call: RequestContext, request: Conversation | Batch) -> Reply:
        media = self._media(call)

        async def on(upstream: Upstream) -> Reply:
            served = await self._served(call, upstream, _model_in(request))
            prepared = await self._prepare_to_send(call, upstream, served, request, media)
            retried_for: set[Limit] = set()
            while True:
                try:
                    return await forwarding.forward(call, upstream, served, prepared)
                except EngineError as error:
                    reported = error.reported
                    if not reported or reported.kind in retried_for:
                        raise
                    retried_for.add(reported.kind)
                    prediction = Prediction.of(prepared.plan)
                    if prediction.exceeds(reported):
                        served.learned.learn(reported)
                    elif reported.used:
                        prediction.compare(served, reported.used)
                    limits = prediction.corrected(_limits(call, served), reported)
                    refused = prepared.body
                    prepared = await self._prepare_to_send(call, upstream, served, request, media, limits)
                    if prepared.body == refused:
                        raise

        return await self._on_a_replica(call, on)

    async def count_tokens(self, call: RequestContext, request: Conversation | Batch) -> int:
        """The size of the prompt that `complete` would send. The engine counts it if it can, images and all."""

        async def on(upstream: Upstream) -> int:
            served = await self._served(call, upstream, _model_in(request))
            by_engine = served.model.dialect.capabilities.counts_prompts
            prepared = await self._prepare(call, upstream, served, request, self._media(call), None, not by_engine)
            if by_engine:
                return int(client.parsed((await forwarding.forward(call, upstream, served, prepared)).content)["count"])
            forwarding.note_plan(call.record, prepared)
            prediction = Prediction.of(prepared.plan)
            return prepared.plan.text.tokens + prediction.image_tokens + prediction.between_frames

        return await self._on_a_replica(call, on)

    async def fetch_stored(self, call: RequestContext, method: str, path: str, after: int) -> Reply:
        async def on(upstream: Upstream) -> Reply:
            served = await upstream.served(call.pool.engine_model, call.headers)
            return await forwarding.fetch_stored(call, upstream, served, method, path, after)

        return await self._on_a_replica(call, on)

    async def dry_run(self, call: RequestContext, request: Conversation | Batch) -> EngineCall:
        """All that `complete` would do before it forwards, with the text always counted."""

        async def on(upstream: Upstream) -> EngineCall:
            served = await self._served(call, upstream, _model_in(request))
            return await self._prepare(call, upstream, served, request, self._media(call), always_count=True)

        return await self._on_a_replica(call, on)

    async def shadow(self, call: RequestContext, read: Callable[[], Conversation | Batch]) -> None:
        """Notes in the record what would be fixed or refused."""
        try:
            call.record.would_fix = sorted({fix.code for fix in (await self.dry_run(call, read())).fixes})
        except ProxyError as error:
            call.record.would_refuse = error.code

    async def pass_on(self, call: RequestContext, request: RawRequest) -> Reply:
        """The request as it came, but for an alias, which the engine would not know."""

        async def on(upstream: Upstream) -> Reply:
            sent = request
            if call.pool.name and request.model is not None:
                await self._served(call, upstream, None)
                sent = request.for_model(upstream.engine_name or call.pool.name)
            return await forwarding.pass_on(call, upstream, sent.method, sent.target, sent.body)

        return await self._on_a_replica(call, on)

    async def _on_a_replica(self, call: RequestContext, work: Callable[[Upstream], Awaitable[T]]) -> T:
        """Moves on to the next replica only if this one never got the request, or lacks the response that it names."""
        replicas = call.pool.by_preference()
        for upstream in replicas:
            call.record.upstream = upstream.client.root
            upstream.acquire()
            try:
                result = await work(upstream)
            except BaseException as error:
                upstream.release()
                if isinstance(error, client.Unreachable):
                    upstream.mark_down(error.message)
                elif not _is_unknown_response(error):
                    raise
                if upstream is replicas[-1]:
                    raise
            else:
                call.scope.callback(upstream.release)
                return result
        raise AssertionError("a pool has at least one replica")

    def _media(self, call: RequestContext) -> RequestMedia:
        return RequestMedia(call.pool.settings, self._fetcher, self._workers, call.reservation)

    async def _served(self, call: RequestContext, upstream: Upstream, asked_for: str | None) -> ModelState:
        served = await upstream.served(call.pool.engine_model or asked_for, call.headers)
        call.record.model = call.pool.name or served.model.name
        return served

    async def _prepare_to_send(
        self,
        call: RequestContext,
        upstream: Upstream,
        served: ModelState,
        request: Conversation | Batch,
        media: RequestMedia,
        limits: Limits | None = None,
    ) -> EngineCall:
        """Where coordinates are to be mapped, the engine is first asked whether the images cost what is predicted."""
        query = upstream.query_for(served.model.name, call.headers)
        if isinstance(request, Conversation) and grounding.maps_pixels(served.model, call.pool.settings):
            request = replace(request, stored_sizes=await stored.previous_sizes(request.native, query))
        prepared = await self._prepare(call, upstream, served, request, media, limits)
        for plan in prepared.plans:
            measured = await with_measured_cost(plan, served, query)
            if measured.counts_disagree != plan.limits.counts_disagree:  # The history was mapped on a wrong belief.
                return await self._prepare(call, upstream, served, request, media, measured)
            plan.limits = measured
        return prepared

    async def _prepare(
        self,
        call: RequestContext,
        upstream: Upstream,
        served: ModelState,
        request: Conversation | Batch,
        media: RequestMedia,
        limits: Limits | None = None,
        always_count: bool = False,
    ) -> EngineCall:
        if call.pool.name:
            request = _for_model(request, upstream.engine_name)
        query, limits = upstream.query_for(served.model.name, call.headers), limits or _limits(call, served)
        return await prepare(request, served.model, call.pool.settings, limits, media, query, always_count)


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


def _limits(call: RequestContext, served: ModelState) -> Limits:
    return served.learned.in_force(served.model, call.pool.settings, served.counts_disagree)
