"""All that the requests of one worker share."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from proxy.capture.recorder import Recorder
from proxy.core.memory import MIB, MemoryLimiter
from proxy.exchange.spool import Spool
from proxy.media.fetch import Resolver
from proxy.media.services import MediaServices
from proxy.observe.status import ReplicaStatus, Status
from proxy.settings.schema import Settings
from proxy.upstreams import client
from proxy.upstreams.router import Router

_WARM_UP_SECONDS = 30
_STARTED_AT_ONCE = 16


class Service:
    """The engines, the media workers and the bounds on memory and disk."""

    def __init__(self, settings: Settings, resolver: Resolver, count_lookup: Callable[[bool], None]) -> None:
        self._connections = client.Connections()
        self.media = MediaServices(settings.cache_mib, settings.max_inflight_megapixels, resolver, count_lookup)
        memory = settings.max_inflight_mib * MIB
        self.limiter = MemoryLimiter(memory, settings.max_queued, reserve=memory // 4)
        self.spool = Spool(settings.max_spool_mib * MIB)
        self.router = Router(settings, self._connections.client)
        self.recorder: Recorder | None = None  # Only the server has one, and only with --capture.
        self.draining = False
        self._starting = asyncio.Semaphore(_STARTED_AT_ONCE)

    async def aclose(self) -> None:
        await self.router.stop()
        await self.media.aclose()
        await self._connections.aclose()

    async def reconfigure(self, settings: Settings) -> None:
        """The new engines are asked before they take over, so that readiness does not flicker."""
        router = Router(settings, self._connections.client)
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
            queued_requests=self.limiter.queued,
            bytes_in_memory=self.limiter.held + self.limiter.borrowed,
            bytes_spooled=self.spool.used,
            bytes_cached=self.media.cache.weight,
            cache_overflows=self.media.cache.turned_away,
            replicas=[ReplicaStatus(name, each.client.root, each.is_usable, each.busy) for name, each in replicas],
            bytes_for_captures=self.recorder.held_bytes if self.recorder else 0,
            captures_written=self.recorder.written if self.recorder else 0,
            captures_dropped=self.recorder.dropped if self.recorder else 0,
        )

    async def throttle_admission(self) -> None:
        """Spreads a burst over rounds of the event loop. In one, it would stall streams and time out connections."""
        await self._starting.acquire()
        asyncio.get_running_loop().call_soon(self._starting.release)
