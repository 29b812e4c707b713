"""What images cost one model on one engine. Nothing else changes what the proxy believes of that.

Only the proxy's own probes count as evidence. A reply's token count includes a client's text and tools, so at most it
has some sizes probed again.
"""

import asyncio
import logging
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from cachetools import LRUCache, TTLCache

from proxy.core.conversation import Size
from proxy.core.errors import ProxyError
from proxy.discovery.learning import meters, outcome
from proxy.discovery.learning.meters import FEWEST_PLAUSIBLE, SLACK_TOKENS, Interrupted, KeyRefused, Meter, TooLong
from proxy.discovery.limits import LEARNED_SECONDS
from proxy.discovery.model_info import ModelInfo
from proxy.engines.base import EngineQuery
from proxy.settings.schema import SanitizerSettings

log = logging.getLogger(__name__)
WAIT_SECONDS = 30.0  # Requests with images wait for the first result until this long after the first probe.
RECHECK_SECONDS = 60.0
_MOST_INTERRUPTIONS = 2
_SIZES_RECHECKED, _SIZES_CONFIRMED, _SIZES_REMEMBERED = 8, 256, 4096


@dataclass
class Interruptions:
    """How often in a row an engine has failed while it was probed. The count outlives the engine's restarts."""

    count: int = 0


class ImageCosts:
    """Learns a model's geometry in the background, and answers questions about single sizes."""

    def __init__(self, model: ModelInfo, interruptions: Interruptions) -> None:
        self.model = model  # It is replaced when a geometry has been learned.
        self.meter: Meter | None = None
        self._discovered = model
        self._interruptions = interruptions
        self._task: asyncio.Task[None] | None = None
        self._began_at = 0.0
        self._is_settled = self._needs_recheck = self._has_warned = False
        self._to_recheck: LRUCache[Size, None] = LRUCache(_SIZES_RECHECKED)
        self._costs: LRUCache[Size, int | None] = LRUCache(_SIZES_REMEMBERED)
        # These expire, since the engine may be restarted unnoticed. None says that it does not tell.
        self._agreement: TTLCache[Size, bool | None] = TTLCache(_SIZES_CONFIRMED, LEARNED_SECONDS)
        self._asking = asyncio.Lock()

    def start_early(self, settings: SanitizerSettings, query: EngineQuery) -> None:
        """Begins before any request has an image, if the engine is known to count images without generating."""
        if self.model.dialect.capabilities.counts_prompts and self.model.prompting.one_turn_tokens:
            self._start(settings, query)

    async def wait_for_geometry(self, settings: SanitizerSettings, query: EngineQuery, may_probe: bool) -> None:
        """Begins the probes that are due, and waits a while for the first result, so that requests are sized alike."""
        if may_probe:
            self._start(settings, query)
        if self._task and not self._task.done() and not self._is_settled:
            await asyncio.wait([self._task], timeout=max(0, self._began_at + WAIT_SECONDS - time.monotonic()))

    async def learn_now(self, settings: SanitizerSettings, query: EngineQuery) -> None:
        """Learns the geometry, however long that takes."""
        self._start(settings, query)
        if self._task:
            await asyncio.wait([self._task])

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    def recheck(self, sizes: Iterable[Size], predicted: int, counted: int) -> None:
        """Has these sizes probed soon, since the engine has counted a prompt with them otherwise than predicted."""
        self._to_recheck.update(dict.fromkeys(sizes))
        self._needs_recheck = True
        if not self._has_warned and self.model.dialect.capabilities.uses_models_processor:
            self._has_warned = True
            log.warning(
                "The engine counted %d tokens where images were predicted to take %d. "
                "If it has --mm-processor-kwargs, give the proxy the same as --processor-kwargs.",
                counted,
                predicted,
            )

    async def cost_of(self, size: Size, query: EngineQuery) -> int | None:
        """Asks what one size costs, unless the answer is remembered. Returns None if the engine cannot be asked."""
        if not (self.meter and self.meter.takes(size)):
            return None
        if size in self._costs:
            return self._costs[size]
        async with self._asking:
            if size not in self._costs:
                try:
                    self._costs[size] = await self.meter.cost(query, size)
                except TooLong:
                    self._costs[size] = self.model.context_length
            return self._costs[size]

    async def are_as_predicted(self, sizes: Collection[Size], query: EngineQuery, may_generate: bool) -> bool | None:
        """Whether the engine sees images of these sizes as the geometry says. None means that it does not tell."""
        if not isinstance(self.model.geometry, type(self.model.profile.geometry)):
            return False  # The engine scales images in a way of its own, and a cost does not tell in which pixels.
        # A processor has a lower and an upper limit, so it also leaves alone what lies between two confirmed sizes.
        for size in (max(sizes, key=self._predicted), min(sizes, key=self._predicted)):
            confirmed = [self._predicted(each) for each in [*self._agreement] if self._agreement.get(each)]
            if confirmed and min(confirmed) <= self._predicted(size) <= max(confirmed):
                continue
            if not (agrees := await self._agrees(size, query, may_generate)):
                return agrees
        return True

    async def _agrees(self, size: Size, query: EngineQuery, may_generate: bool) -> bool | None:
        # Whether the engine is down, or refuses the key, is for the client's own request to find out.
        with suppress(ProxyError, Interrupted, KeyRefused, TooLong):
            async with self._asking:
                if size not in self._agreement:
                    self._agreement[size] = await self._probe(size, query, may_generate)
        return self._agreement.get(size)

    async def _probe(self, size: Size, query: EngineQuery, may_generate: bool) -> bool | None:
        async for meter in meters.of_engine(self.model, query, may_generate):
            counted = await meter.cost(query, size)
            if counted is not None and counted >= FEWEST_PLAUSIBLE:
                agrees = abs(counted - self._predicted(size)) <= SLACK_TOKENS
                if not agrees:
                    self.recheck([size], self._predicted(size), counted)
                return agrees
        return None

    def _predicted(self, size: Size) -> int:
        return self.model.geometry.tokens(size) or 0

    def _start(self, settings: SanitizerSettings, query: EngineQuery) -> None:
        if (self._task and not self._task.done()) or self._interruptions.count >= _MOST_INTERRUPTIONS:
            return
        is_recheck_due = self._needs_recheck and self.meter and time.monotonic() >= self._began_at + RECHECK_SECONDS
        if not self._is_settled or is_recheck_due:
            self._began_at, self._needs_recheck = time.monotonic(), False
            self._task = asyncio.create_task(self._learn(settings, query))

    async def _learn(self, settings: SanitizerSettings, query: EngineQuery) -> None:
        rechecked = list(self._to_recheck) if self._is_settled else []
        try:
            found = await outcome.find(self._discovered, self.model, settings, query, rechecked)
        except KeyRefused:
            return
        except Exception as error:  # The requests that wait must go on, whatever the engine has answered.
            self._note_interruption(error)
            return
        self._is_settled, self._interruptions.count = True, 0
        self.meter = found.meter or self.meter
        if found.model.geometry != self.model.geometry:  # What was found of the old geometry does not hold for it.
            self._costs.clear()
            self._agreement.clear()
            self._has_warned = False
        self.model = found.model

    def _note_interruption(self, error: Exception) -> None:
        self._interruptions.count += 1
        is_last = self._interruptions.count >= _MOST_INTERRUPTIONS
        log.warning(
            "Probing the cost of images failed: %s %s",
            error,
            "This engine gets no more probes until the proxy is reloaded." if is_last else "It will be tried again.",
            exc_info=not isinstance(error, ProxyError | Interrupted),
        )
