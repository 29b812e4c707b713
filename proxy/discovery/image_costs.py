"""Whether an engine sees an image at the size that the proxy expects, measured apart from any client's text.

A request's token count cannot tell: an engine's template may spend on tools just what its image processor saves.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from cachetools import TTLCache

from proxy.core.conversation import Size
from proxy.core.errors import ProxyError
from proxy.discovery.learning import meters
from proxy.discovery.learning.meters import FEWEST_PLAUSIBLE, SLACK_TOKENS, Interrupted, KeyRefused, TooLong
from proxy.discovery.limits import LEARNED_SECONDS
from proxy.discovery.model_info import ModelInfo
from proxy.engines.base import EngineQuery

log = logging.getLogger(__name__)
_SIZES_KEPT = 256


@dataclass
class _Measurement:
    """The measurement of one size. Requests that need it at the same time wait for the first one's answer."""

    predicted: int
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_done: bool = False
    agrees: bool | None = None  # None if the engine does not tell


class ImageCosts:
    """The measurements of one model on one engine. They expire, since the engine may be restarted unnoticed."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._measured: TTLCache[Size, _Measurement] = TTLCache(_SIZES_KEPT, LEARNED_SECONDS, clock)
        self._warned = False

    async def agree(
        self, model: ModelInfo, query: EngineQuery, sizes: Iterable[Size], may_generate: bool
    ) -> bool | None:
        """Whether images of these sizes cost what is predicted. None if the engine does not tell."""
        ordered = sorted(sizes, key=lambda size: _predicted(model, size))
        if not ordered:
            return None
        if not isinstance(model.geometry, type(model.profile.geometry)):
            return False  # The engine scales images in a way of its own, and a cost does not tell in which pixels.
        for size in (ordered[-1], ordered[0]):
            agrees = await self._agrees(model, query, size, may_generate)
            if not agrees:
                return agrees
        return True

    async def _agrees(self, model: ModelInfo, query: EngineQuery, size: Size, may_generate: bool) -> bool | None:
        predicted = _predicted(model, size)
        # A processor has a lower and an upper limit, so it also leaves alone what lies between two confirmed sizes.
        confirmed = [each.predicted for each in map(self._measured.get, list(self._measured)) if each and each.agrees]
        if confirmed and min(confirmed) <= predicted <= max(confirmed):
            return True
        measurement = self._measured.setdefault(size, _Measurement(predicted))
        async with measurement.lock:
            if measurement.is_done:
                return measurement.agrees
            try:
                actual = await _cost(model, query, size, may_generate)
            except KeyRefused:
                return None
            measurement.is_done = True
            if actual is not None:
                measurement.agrees = abs(actual - predicted) <= SLACK_TOKENS
            if measurement.agrees is False and not self._warned:
                self._warned = True
                log.warning(
                    "An image of %s costs the engine %d tokens where %d were predicted, so coordinates are not mapped "
                    "until its costs are learned. If it has --mm-processor-kwargs, give the proxy the same as "
                    "--processor-kwargs.",
                    size,
                    actual,
                    predicted,
                )
            return measurement.agrees


def _predicted(model: ModelInfo, size: Size) -> int:
    return model.geometry.tokens(size) or 0


async def _cost(model: ModelInfo, query: EngineQuery, size: Size, may_generate: bool) -> int | None:
    # Whether the engine is down is for the client's own request to find out.
    with suppress(ProxyError, Interrupted, TooLong):
        async for meter in meters.of_engine(model, query, may_generate):
            tokens = await meter.cost(query, size)
            if tokens is not None and tokens >= FEWEST_PLAUSIBLE:
                return tokens
    return None
