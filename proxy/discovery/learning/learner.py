"""Decides when a model's image costs are probed, and what becomes of the result."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cachetools import LRUCache

from proxy.core.conversation import Size
from proxy.core.errors import ProxyError
from proxy.discovery.learning import outcome
from proxy.discovery.learning.meters import Interrupted, KeyRefused, Meter, TooLong
from proxy.discovery.model_info import ModelInfo
from proxy.engines.base import EngineQuery
from proxy.settings.schema import SanitizerSettings

log = logging.getLogger(__name__)
WAIT_SECONDS = 30.0  # Requests with images wait for the first result until this long after the first probe.
RECHECK_SECONDS = 60.0
_MOST_INTERRUPTIONS = 2
_SIZES_DOUBTED = 8
_SIZES_REMEMBERED = 4096


@dataclass
class Interruptions:
    """How often in a row an engine has failed while it was probed. The count outlives the engine's restarts."""

    count: int = 0


class Learner:
    """Learns the geometry of one model on one engine in the background, and hands the updated model to `adopt`."""

    def __init__(self, model: ModelInfo, adopt: Callable[[ModelInfo], None], interruptions: Interruptions) -> None:
        self._discovered = self._model = model
        self._adopt = adopt
        self._interruptions = interruptions
        self._task: asyncio.Task[None] | None = None
        self._began_at = 0.0
        self._is_settled = False
        self._doubted: LRUCache[Size, None] = LRUCache(_SIZES_DOUBTED)  # Replies to these disagreed with us.
        self._has_doubts = False
        self.meter: Meter | None = None
        self._costs: LRUCache[Size, int | None] = LRUCache(_SIZES_REMEMBERED)
        self._asking = asyncio.Lock()

    def start_early(self, settings: SanitizerSettings, query: EngineQuery) -> None:
        """Begins before any request has an image, if the engine is known to count images without generating."""
        model = self._model
        if model.dialect.capabilities.counts_prompts and model.prompting.one_turn_tokens:
            self._start(settings, query)

    async def catch_up(self, settings: SanitizerSettings, query: EngineQuery, may_generate: bool = True) -> None:
        """Begins what is due, and waits a while for the first result, so that all requests are sized alike."""
        if may_generate:
            self._start(settings, query)
        if self._task and not self._task.done() and not self._is_settled:
            await asyncio.wait([self._task], timeout=max(0, self._began_at + WAIT_SECONDS - time.monotonic()))

    async def finish(self, settings: SanitizerSettings, query: EngineQuery) -> None:
        """Learns now, however long it takes."""
        self._start(settings, query)
        if self._task:
            await asyncio.wait([self._task])

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    def doubt(self, sizes: Iterable[Size]) -> None:
        """Has these sizes probed soon. A reply's count alone changes nothing, since a client's text is part of it."""
        self._doubted.update(dict.fromkeys(sizes))
        self._has_doubts = True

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
                    self._costs[size] = self._model.context_length
            return self._costs[size]

    def _start(self, settings: SanitizerSettings, query: EngineQuery) -> None:
        if (self._task and not self._task.done()) or self._interruptions.count >= _MOST_INTERRUPTIONS:
            return
        is_recheck_due = self._has_doubts and self.meter and time.monotonic() >= self._began_at + RECHECK_SECONDS
        if not self._is_settled or is_recheck_due:
            self._began_at, self._has_doubts = time.monotonic(), False
            self._task = asyncio.create_task(self._learn(settings, query))

    async def _learn(self, settings: SanitizerSettings, query: EngineQuery) -> None:
        doubted = list(self._doubted) if self._is_settled else []
        try:
            found = await outcome.find(self._discovered, self._model, settings, query, doubted)
        except KeyRefused:
            return
        except Exception as error:  # The requests that wait must go on, whatever the engine has answered.
            self._note_interruption(error)
            return
        self._is_settled, self._interruptions.count = True, 0
        self.meter = found.meter or self.meter
        if found.model is not self._model:
            self._model = found.model
            self._costs.clear()
            self._adopt(found.model)

    def _note_interruption(self, error: Exception) -> None:
        self._interruptions.count += 1
        is_last = self._interruptions.count >= _MOST_INTERRUPTIONS
        log.warning(
            "Probing the cost of images failed: %s %s",
            error,
            "This engine gets no more probes until the proxy is reloaded." if is_last else "It will be tried again.",
            exc_info=not isinstance(error, ProxyError | Interrupted),
        )
