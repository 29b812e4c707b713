"""The calls that one request makes to one engine: the first, and those that the engine's refusals lead to."""

from collections.abc import Awaitable, Callable

from proxy.core.conversation import Batch, Conversation
from proxy.core.errors import ErrorCode
from proxy.discovery.limits import Limits
from proxy.engines.failures import EngineError, Limit
from proxy.sanitize import fallbacks
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.sanitizer import Sanitizer
from proxy.upstreams.spool import HeldRequest

Sanitize = Callable[[Conversation | Batch, Limits | None], Awaitable[EngineCall]]


class Attempts:
    """A request is retried once for each kind of limit that the engine reports, and once for a stale cache.

    After any other refusal, it is retried for as long as `fallbacks` finds something in its history to give up.
    """

    def __init__(self, held: HeldRequest[Conversation | Batch], sanitizer: Sanitizer, sanitize: Sanitize) -> None:
        self._held = held
        self._sanitizer = sanitizer
        self._sanitize = sanitize
        self._limits: Limits | None = None
        self._retried_for: set[Limit] = set()
        self._retried_stale_cache = False
        held.call = None  # Another replica may have other limits.

    async def current(self) -> EngineCall:
        """The call to send. If spooling has dropped it, it is made again under the same limits."""
        request = await self._held.get()
        if self._held.call is None:
            self._held.call = await self._sanitize(request, self._limits)
            self._limits = self._held.call.plan.limits
        return self._held.call

    async def advance(self, error: EngineError) -> bool:
        """Prepares the next call after the current one got this error. Returns False if there is none worth making."""
        return await self._after_stale_cache(error) or await self._after_limit(error) or await self._fall_back(error)

    async def _after_stale_cache(self, error: EngineError) -> bool:
        message = self._sanitizer.state.model.dialect.capabilities.stale_cache_error
        if self._retried_stale_cache or error.status < 500 or error.message != message:
            return False
        self._retried_stale_cache = True
        return any(plan.visuals for plan in (await self.current()).plans)

    async def _after_limit(self, error: EngineError) -> bool:
        kind = error.reported.kind if error.reported else Limit.CONTEXT
        if kind in self._retried_for or not (error.reported or error.code is ErrorCode.CONTEXT_LENGTH_EXCEEDED):
            return False
        self._retried_for.add(kind)
        refused = await self.current()
        is_new = self._use(self._sanitizer.limits_after(refused, error))
        return is_new and (await self.current()).body != refused.body

    async def _fall_back(self, error: EngineError) -> bool:
        return error.status in fallbacks.STATUSES and self._use(fallbacks.limits_after(await self.current(), error))

    def _use(self, limits: Limits | None) -> bool:
        if limits is None:
            return False
        self._limits, self._held.call = limits, None
        return True
