"""The flow of a request: choose a replica, sanitize, forward, and on a newly learned limit do both again."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from proxy.core.conversation import Batch, Conversation
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.memory import MIB, MemoryLimiter
from proxy.discovery.limits import Limits
from proxy.discovery.state import ModelState
from proxy.engines.failures import EngineError, Limit
from proxy.media.fetch import Resolver
from proxy.media.request import RequestMedia
from proxy.media.services import MediaServices
from proxy.observe.status import ReplicaStatus, Status
from proxy.sanitize import fallbacks
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.prediction import Prediction
from proxy.sanitize.sanitizer import Sanitizer
from proxy.sanitize.split import NeedsSplitting
from proxy.settings.schema import Settings, StageName
from proxy.upstreams import affinity, client, forwarding
from proxy.upstreams.forwarding import Reply, RequestContext
from proxy.upstreams.raw_request import RawRequest
from proxy.upstreams.router import Router
from proxy.upstreams.spool import HeldRequest, Spool
from proxy.upstreams.upstream import Upstream

T = TypeVar("T")
_WARM_UP_SECONDS = 30
_STARTED_AT_ONCE = 16
_ENGINE_FAULTS = (ErrorCode.ENGINE_ERROR, ErrorCode.ENGINE_UNAVAILABLE, ErrorCode.ENGINE_TIMEOUT)


class _Ejected(ProxyError):
    """The replica was ejected while the request was being prepared for it."""

    def __init__(self) -> None:
        super().__init__(ErrorCode.ENGINE_UNAVAILABLE, "The engine is failing its requests.")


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
        reply = await self._on_a_replica(context, partial(self._complete_on, context, held), key)
        held.close()
        return reply

    async def complete(self, context: RequestContext, request: Conversation | Batch) -> Reply:
        """As `answer`, for a request that stays its caller's, such as one page. It goes to the least busy replica."""
        held = HeldRequest(request, context.reservation)
        return await self._on_a_replica(context, partial(self._complete_on, context, held))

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

        return await self._on_a_replica(context, on)

    async def fetch_stored(self, context: RequestContext, method: str, path: str, after: int) -> Reply:
        async def on(upstream: Upstream) -> Reply:
            state = await upstream.model_state(context.pool.engine_model, context.headers)
            return await forwarding.fetch_stored(context, upstream, state, method, path, after)

        return await self._on_a_replica(context, on)

    async def dry_run(
        self, context: RequestContext, request: Conversation | Batch, without: Sequence[StageName] = ()
    ) -> EngineCall:
        """All that `complete` would do before it forwards."""

        async def on(upstream: Upstream) -> EngineCall:
            sanitizer, renamed = await self._sanitizer(context, upstream, request)
            return await sanitizer.dry_run(renamed, self._media_for(context), without)

        return await self._on_a_replica(context, on)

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
            return await self._send(context, upstream, held, prepared, partial(forwarding.pass_on, context, upstream))

        reply = await self._on_a_replica(context, on)
        held.close()
        return reply

    async def _complete_on(
        self, context: RequestContext, held: HeldRequest[Conversation | Batch], upstream: Upstream
    ) -> Reply:
        """The request is retried once for each kind of limit that the engine reports, and once for a stale cache.

        After any other refusal, it is retried for as long as `fallbacks` finds something in its history to give up.
        """
        state = await self._model_state(context, upstream, _model_in(await held.get()))
        sanitizer = Sanitizer(context.pool.settings, state, upstream.query_for(state.model.name, context.headers))
        limits: Limits | None = None
        retried_for: set[Limit | None] = set()  # None stands for the stale cache.
        held.call = None

        async def prepared() -> EngineCall:
            """The call is made again if it was dropped, under the same limits and so with the same result."""
            nonlocal limits
            request = await held.get()
            if held.call is None:
                held.media = held.media or self._media_for(context)
                held.call = await sanitizer.sanitize(_renamed(context, upstream, request), held.media, limits)
                limits = held.call.plan.limits
            return held.call

        async def prepare_retry(error: EngineError) -> bool:
            nonlocal limits
            is_stale = error.status >= 500 and error.message == state.model.dialect.capabilities.stale_cache_error
            if not (is_stale or error.reported or error.code is ErrorCode.CONTEXT_LENGTH_EXCEEDED):
                return False
            kind = None if is_stale else error.reported.kind if error.reported else Limit.CONTEXT
            if kind in retried_for:
                return False
            retried_for.add(kind)
            refused = await prepared()
            if is_stale:
                return any(plan.visuals for plan in refused.plans)
            stated = sanitizer.limits_after(refused, error)
            if stated is None:
                return False
            limits, held.call = stated, None
            return (await prepared()).body != refused.body

        async def prepare_fallback(error: EngineError) -> bool:
            nonlocal limits
            if error.status not in fallbacks.STATUSES:
                return False
            limits, held.call = fallbacks.limits_after(await prepared(), error), None
            return limits is not None

        forward = partial(forwarding.forward, context, upstream, state)
        while True:
            try:
                return await self._send(context, upstream, held, prepared, forward)
            except EngineError as error:
                if not (await prepare_retry(error) or await prepare_fallback(error)):
                    raise

    async def _send(
        self,
        context: RequestContext,
        upstream: Upstream,
        held: HeldRequest[Any],
        prepared: Callable[[], Awaitable[T]],
        forward: Callable[[T, Callable[[], None] | None], Awaitable[Reply]],
    ) -> Reply:
        """Sends once the replica is fit to take the request, and sets the request aside while the engine works."""
        await prepared()
        if held.size and len(self.router.upstreams) > 1:
            await upstream.backlog.wait_for_room(held.set_aside)
        if context.pool.has_usable_besides(upstream) and not await upstream.health.admits():
            raise _Ejected
        with ExitStack() as sending:

            def on_delivered() -> None:
                sending.close()
                held.set_aside()

            await prepared()  # It may have been spooled while it waited.
            if held.size:
                sending.enter_context(upstream.backlog.counting(held.size))
            reply = await forward(await prepared(), on_delivered if held.size else None)
        if reply.status >= 500:
            upstream.health.failed(context.pool.has_usable_besides(upstream))
        elif reply.status < 400:
            upstream.health.succeeded()
        return reply

    async def _on_a_replica(
        self, context: RequestContext, work: Callable[[Upstream], Awaitable[T]], key: bytes | None = None
    ) -> T:
        """Moves on to the next replica only if this one is known to have generated nothing."""
        replicas = context.pool.by_preference(key)
        while True:
            upstream = replicas.pop(0)
            context.record.upstream = upstream.client.root
            upstream.acquire()
            try:
                result = await work(upstream)
            except BaseException as error:
                upstream.release()
                if isinstance(error, client.Unreachable):
                    upstream.mark_down(error.message)
                elif _is_engines_fault(error):
                    upstream.health.failed(context.pool.has_usable_besides(upstream))
                if not _may_try(replicas, error):
                    raise
            else:
                context.scope.callback(upstream.release)
                return result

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


def _is_engines_fault(error: BaseException) -> bool:
    if isinstance(error, _Ejected) or (isinstance(error, EngineError) and error.is_busy):
        return False
    return isinstance(error, ProxyError) and error.code in _ENGINE_FAULTS


def _may_try(others: list[Upstream], error: BaseException) -> bool:
    """Whether the request goes to the next of the `others` after this error."""
    if not others or not isinstance(error, ProxyError):
        return False
    # Only the engine that made a response has stored it.
    is_unknown_response = error.code is ErrorCode.NOT_FOUND and error.param == "response_id"
    if is_unknown_response or isinstance(error, client.Unreachable | _Ejected):
        return True
    return isinstance(error, EngineError) and error.generated_nothing and any(other.is_usable for other in others)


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
