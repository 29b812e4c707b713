"""The flow of a request: choose a replica, sanitize, forward, and on a newly learned limit do both again."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from proxy.core.conversation import Batch, Conversation
from proxy.core.errors import ProxyError
from proxy.core.memory import MIB, MemoryLimiter
from proxy.discovery.limits import Limits
from proxy.discovery.state import ModelState
from proxy.engines.failures import EngineError
from proxy.media.fetch import Resolver
from proxy.media.request import RequestMedia
from proxy.media.services import MediaServices
from proxy.observe.status import ReplicaStatus, Status
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.prediction import Prediction
from proxy.sanitize.sanitizer import Sanitizer
from proxy.sanitize.split import NeedsSplitting
from proxy.settings.schema import Settings, StageName
from proxy.upstreams import affinity, client, dispatch, forwarding
from proxy.upstreams.attempts import Attempts
from proxy.upstreams.forwarding import Reply, RequestContext
from proxy.upstreams.raw_request import RawRequest
from proxy.upstreams.router import Router
from proxy.upstreams.spool import HeldRequest, Spool
from proxy.upstreams.upstream import Upstream

T = TypeVar("T")
_WARM_UP_SECONDS = 30
_STARTED_AT_ONCE = 16


class TokenCount(NamedTuple):
    """The size of a prompt, and who counted it."""

    tokens: int
    by_engine: bool


class Service:
    """All that the routes share: the engines, the media workers and the bound on memory."""

    def __init__(self, settings: Settings, resolver: Resolver, count_lookup: Callable[[bool], None]) -> None:
        self._connections = client.Connections()
        self._media = MediaServices(settings.cache_mib, settings.max_inflight_megapixels, resolver, count_lookup)
        self.limiter = MemoryLimiter(settings.max_inflight_mib * MIB, settings.max_queued)
        self.spool = Spool(settings.max_spool_mib * MIB)
        self.router = Router(settings, self._connections.client)
        self.draining = False
        self._starting = asyncio.Semaphore(_STARTED_AT_ONCE)

    async def aclose(self) -> None:
        await self.router.stop()
        await self._media.aclose()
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

    def status(self) -> Status:
        replicas = [(pool.name or "", replica) for pool in self.router.pools for replica in pool.replicas]
        return Status(
            queued_requests=self.limiter.queued + sum(replica.backlog.queued for _, replica in replicas),
            bytes_in_memory=self.limiter.held,
            bytes_spooled=self.spool.used,
            bytes_cached=self._media.cache.weight,
            cache_overflows=self._media.cache.turned_away,
            replicas=[ReplicaStatus(name, each.client.root, each.is_usable, each.busy) for name, each in replicas],
        )

    async def throttle_admission(self) -> None:
        """Spreads a burst over rounds of the event loop. In one, it would stall streams and time out connections."""
        await self._starting.acquire()
        asyncio.get_running_loop().call_soon(self._starting.release)

    def hold(self, context: RequestContext, request: T) -> HeldRequest[T]:
        """Takes over a client's whole request, with its reservation. The caller must keep no reference to it."""
        held = HeldRequest(request, context.reservation, self.spool)
        context.scope.callback(held.close)
        return held

    async def answer(self, context: RequestContext, held: HeldRequest[Conversation | Batch]) -> Reply:
        """Sanitizes the request, and forwards it to the replica that has the conversation's cache."""
        key = affinity.key_of(await held.get()) if len(context.pool.replicas) > 1 else None
        reply = await dispatch.on_a_replica(context, partial(self._complete_on, context, held), key)
        held.close()
        return reply

    async def complete(self, context: RequestContext, request: Conversation | Batch) -> Reply:
        """As `answer`, for a request that stays its caller's, such as one page. It goes to the least busy replica."""
        held = HeldRequest(request, context.reservation)
        return await dispatch.on_a_replica(context, partial(self._complete_on, context, held))

    async def count_tokens(self, context: RequestContext, request: Conversation | Batch) -> TokenCount:
        """The size of the prompt that `complete` would send. The engine counts it if it can, images and all."""

        async def on(upstream: Upstream) -> TokenCount:
            sanitizer, renamed = await self._sanitizer(context, upstream, request)
            if sanitizer.state.model.dialect.capabilities.counts_prompts:
                call = await sanitizer.sanitize(renamed, self._media_for(context))
                reply = await forwarding.forward(context, upstream, sanitizer.state, call)
                return TokenCount(client.parsed(reply.content)["count"], by_engine=True)
            call = await sanitizer.dry_run(renamed, self._media_for(context))
            forwarding.note_plan(context.record, call)
            prediction = Prediction.of(call.plan)
            tokens = call.plan.text.tokens + prediction.image_tokens + prediction.between_frames
            return TokenCount(tokens, by_engine=False)

        return await dispatch.on_a_replica(context, on)

    async def fetch_stored(self, context: RequestContext, method: str, path: str, after: int) -> Reply:
        async def on(upstream: Upstream) -> Reply:
            state = await upstream.model_state(context.pool.engine_model, context.headers)
            return await forwarding.fetch_stored(context, upstream, state, method, path, after)

        return await dispatch.on_a_replica(context, on)

    async def dry_run(
        self, context: RequestContext, request: Conversation | Batch, without: Sequence[StageName] = ()
    ) -> EngineCall:
        """All that `complete` would do before it forwards."""

        async def on(upstream: Upstream) -> EngineCall:
            sanitizer, renamed = await self._sanitizer(context, upstream, request)
            return await sanitizer.dry_run(renamed, self._media_for(context), without)

        return await dispatch.on_a_replica(context, on)

    async def shadow(self, context: RequestContext, read: Callable[[], Conversation | Batch]) -> None:
        """Notes in the record what would be fixed or refused."""
        try:
            context.record.would_fix = sorted({fix.code for fix in (await self.dry_run(context, read())).fixes})
        except NeedsSplitting as needed:
            context.record.would_fix = sorted({fix.code for fix in needed.split.fixes})
        except ProxyError as error:
            context.record.would_refuse = error.code

    async def pass_on(self, context: RequestContext, held: HeldRequest[RawRequest]) -> Reply:
        """The request as it came, but for an alias, which the engine would not know."""
        is_renamed = context.pool.name is not None and (await held.get()).model is not None

        async def on(upstream: Upstream) -> Reply:
            async def prepared() -> RawRequest:
                request, name = await held.get(), upstream.engine_name or context.pool.name
                return request.for_model(name) if is_renamed and name else request

            if is_renamed:
                await self._model_state(context, upstream, None)
            forward = partial(forwarding.pass_on, context, upstream)
            return await dispatch.send(context, upstream, held, prepared, forward)

        reply = await dispatch.on_a_replica(context, on)
        held.close()
        return reply

    async def _complete_on(
        self, context: RequestContext, held: HeldRequest[Conversation | Batch], upstream: Upstream
    ) -> Reply:
        state = await self._model_state(context, upstream, _model_in(await held.get()))
        sanitizer = Sanitizer(context.pool.settings, state, upstream.query_for(state.model.name, context.headers))

        def sanitize(request: Conversation | Batch, limits: Limits | None) -> Awaitable[EngineCall]:
            held.media = held.media or self._media_for(context)
            return sanitizer.sanitize(_renamed(context, upstream, request), held.media, limits)

        attempts, forward = Attempts(held, sanitizer, sanitize), partial(forwarding.forward, context, upstream, state)
        while True:
            try:
                return await dispatch.send(context, upstream, held, attempts.current, forward)
            except EngineError as error:
                if not await attempts.advance(error):
                    raise

    def _media_for(self, context: RequestContext) -> RequestMedia:
        return self._media.for_request(context.pool.settings, context.reservation)

    async def _model_state(self, context: RequestContext, upstream: Upstream, asked_for: str | None) -> ModelState:
        state = await upstream.model_state(context.pool.engine_model or asked_for, context.headers)
        context.record.model = context.pool.name or state.model.name
        return state

    async def _sanitizer(
        self, context: RequestContext, upstream: Upstream, request: Conversation | Batch
    ) -> tuple[Sanitizer, Conversation | Batch]:
        """The sanitizer for this replica, and the request under the name by which the replica knows the model."""
        state = await self._model_state(context, upstream, _model_in(request))
        sanitizer = Sanitizer(context.pool.settings, state, upstream.query_for(state.model.name, context.headers))
        return sanitizer, _renamed(context, upstream, request)


def _model_in(request: Conversation | Batch) -> str | None:
    first = request.items[0] if isinstance(request, Batch) else request
    return first.fields.get("model")


def _renamed(context: RequestContext, upstream: Upstream, request: Conversation | Batch) -> Conversation | Batch:
    if not context.pool.name:
        return request

    def renamed(item: Conversation) -> Conversation:
        return replace(item, fields={**item.fields, "model": upstream.engine_name})

    if isinstance(request, Batch):
        return replace(request, items=tuple(map(renamed, request.items)))
    return renamed(request)
