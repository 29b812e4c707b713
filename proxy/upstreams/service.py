"""The flow of a request: choose a replica, sanitize, forward, and on a newly learned limit do both again."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

from proxy.core.conversation import Batch, Conversation
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.memory import MIB, MemoryLimiter
from proxy.discovery.state import ModelState
from proxy.engines.failures import EngineError, Limit
from proxy.media.fetch import Resolver
from proxy.media.request import RequestMedia
from proxy.media.services import MediaServices
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.prediction import Prediction
from proxy.sanitize.sanitizer import Sanitizer
from proxy.sanitize.split import NeedsSplitting
from proxy.settings.schema import Settings, StageName
from proxy.upstreams import client, forwarding
from proxy.upstreams.forwarding import Reply, RequestContext
from proxy.upstreams.raw_request import RawRequest
from proxy.upstreams.router import Router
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
        self.limiter = MemoryLimiter(settings.max_inflight_mib * MIB)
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

    async def throttle_admission(self) -> None:
        """Spreads a burst over rounds of the event loop. In one, it would stall streams and time out connections."""
        await self._starting.acquire()
        asyncio.get_running_loop().call_soon(self._starting.release)

    async def complete(self, context: RequestContext, request: Conversation | Batch) -> Reply:
        """Sanitizes the request and forwards it. It is retried once for each kind of limit that the engine reports."""
        media = self._media_for(context)

        async def on(upstream: Upstream) -> Reply:
            sanitizer, renamed = await self._sanitizer(context, upstream, request)
            call = await sanitizer.sanitize(renamed, media)
            retried_for: set[Limit] = set()
            while True:
                try:
                    return await forwarding.forward(context, upstream, sanitizer.state, call)
                except EngineError as error:
                    kind = error.reported.kind if error.reported else Limit.CONTEXT
                    limits = None if kind in retried_for else sanitizer.limits_after(call, error)
                    if limits is None:
                        raise
                    retried_for.add(kind)
                    refused = call.body
                    call = await sanitizer.sanitize(renamed, media, limits)
                    if call.body == refused:
                        raise

        return await self._on_a_replica(context, on)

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

    async def pass_on(self, context: RequestContext, request: RawRequest) -> Reply:
        """The request as it came, but for an alias, which the engine would not know."""

        async def on(upstream: Upstream) -> Reply:
            sent = request
            if context.pool.name and request.model is not None:
                await self._model_state(context, upstream, None)
                sent = request.for_model(upstream.engine_name or context.pool.name)
            return await forwarding.pass_on(context, upstream, sent.method, sent.target, sent.body)

        return await self._on_a_replica(context, on)

    async def _on_a_replica(self, context: RequestContext, work: Callable[[Upstream], Awaitable[T]]) -> T:
        """Moves on to the next replica only if this one never got the request, or lacks the response that it names."""
        replicas = context.pool.by_preference()
        for upstream in replicas:
            context.record.upstream = upstream.client.root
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
                context.scope.callback(upstream.release)
                return result
        raise AssertionError("a pool has at least one replica")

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
        return sanitizer, _for_model(request, upstream.engine_name) if context.pool.name else request


def _is_unknown_response(error: BaseException) -> bool:
    """Only the engine that made a response has stored it."""
    return isinstance(error, ProxyError) and error.code is ErrorCode.NOT_FOUND and error.param == "response_id"


def _model_in(request: Conversation | Batch) -> str | None:
    first = request.items[0] if isinstance(request, Batch) else request
    return first.fields.get("model")


def _for_model(request: Conversation | Batch, name: str | None) -> Conversation | Batch:
    def renamed(item: Conversation) -> Conversation:
        return replace(item, fields={**item.fields, "model": name})

    if isinstance(request, Batch):
        return replace(request, items=tuple(map(renamed, request.items)))
    return renamed(request)
