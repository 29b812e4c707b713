"""What all requests share for their media."""

from collections.abc import Callable

from proxy.core.memory import MIB, Reservation
from proxy.media.fetch import Fetcher, Resolver, system_resolver
from proxy.media.limits import MediaLimits
from proxy.media.request import RequestMedia
from proxy.media.workers import ClientWorkers, MediaWorkers


class MediaServices:
    """The connections for fetching, and the workers with their cache. They belong to one event loop."""

    def __init__(
        self,
        cache_mib: int,
        max_inflight_megapixels: int,
        resolver: Resolver = system_resolver,
        count_lookup: Callable[[bool], None] = lambda _: None,
    ) -> None:
        self._fetcher = Fetcher(resolver)
        self._workers = MediaWorkers(cache_mib * MIB, max_inflight_megapixels * 1_000_000, count_lookup)
        self.cache = self._workers.cache

    def for_request(self, limits: MediaLimits, reservation: Reservation | None = None) -> RequestMedia:
        """Without a `reservation`, only the request's own limits bound its memory."""
        reservation = reservation or Reservation.unlimited()
        workers = ClientWorkers(self._workers, reservation.client, limits.max_pdf_memory_mib)
        return RequestMedia(limits, self._fetcher, workers, reservation)

    async def aclose(self) -> None:
        self._workers.close()
        await self._fetcher.aclose()
