"""One engine: whether it is up, and what it serves. After an outage or a change, all is discovered anew."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from proxy.core.conversation import Json
from proxy.core.errors import ConfigError, ErrorCode, ProxyError
from proxy.core.memory import MIB
from proxy.discovery import discover
from proxy.discovery.learning.learner import Interruptions
from proxy.discovery.model_info import ModelInfo
from proxy.discovery.state import ModelState
from proxy.engines import Dialect, failures
from proxy.engines.base import EngineQuery
from proxy.settings.schema import Settings
from proxy.upstreams.backlog import Backlog
from proxy.upstreams.cards import Cards
from proxy.upstreams.client import Connect, Unreachable
from proxy.upstreams.health import Health

log = logging.getLogger(__name__)
POLL_SECONDS = {False: 1.0, True: 5.0}  # The key is whether the engine is ready.
UNLISTED = "(unlisted)"  # The name of the snapshot for models that the engine does not list.


@dataclass(frozen=True)
class ConfiguredModel:
    """What an entry under `models` asks of its engines."""

    name: str
    is_exact: bool  # The operator gave it as `engine_model`, so nothing else may answer.
    adapters: set[str]  # The configured names that an engine has listed as adapters. All replicas share it.


class _EngineLock:
    """A lock around questions to an engine. If its holder cannot reach the engine, all who were waiting fail with it.

    Otherwise each of them would wait out a timeout of its own, one after another.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._outages = 0
        self._reason = ""

    async def __aenter__(self) -> None:
        outages = self._outages
        await self._lock.acquire()
        if self._outages != outages:
            self._lock.release()
            raise Unreachable(self._reason)

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Unreachable):
            self._outages, self._reason = self._outages + 1, error.reason
        self._lock.release()


class Upstream:
    """One engine, with its list of models and a snapshot of each that has been asked for."""

    def __init__(
        self, url: str, settings: Settings, connect: Connect, configured: ConfiguredModel | None = None
    ) -> None:
        self.client = connect(url, settings.upstream_api_key)
        self.unready_reason: str | None = "The engine has not been asked yet."  # None when ready
        self.checked = asyncio.Event()
        self.busy = 0
        self.last_chosen = 0.0
        self.health = Health(url)
        has_company = bool(settings.upstream) + sum(len(entry.upstreams) for entry in settings.models.values()) > 1
        self.backlog = Backlog(settings.max_inflight_mib * MIB / 2 if has_company else math.inf)
        self._settings = settings
        self._configured = configured
        self._dialect: Dialect | None = None
        self._cards = Cards()
        self._cards_at = 0.0  # When the reading of the cards began.
        self._reading_cards = _EngineLock()
        self._logged_substitute: str | None = None
        self._needs_client_key = False  # only clients hold the engine's key
        self._states: dict[str, ModelState] = {}
        self._discovering = _EngineLock()
        self._interruptions = Interruptions()

    async def watch(self) -> None:
        try:
            while True:
                await self._check()
                self.checked.set()
                await asyncio.sleep(POLL_SECONDS[self.unready_reason is None])
        finally:
            for state in self._states.values():
                state.learner.stop()

    def acquire(self) -> None:
        self.busy += 1
        self.last_chosen = time.monotonic()

    def release(self) -> None:
        self.busy -= 1

    async def model_state(self, name: str | None, headers: Mapping[str, str]) -> ModelState:
        """`headers` are the client's: its key may be the only one that the engine answers to."""
        is_stale = self._needs_client_key and time.monotonic() > self._cards_at + POLL_SECONDS[True]
        if is_stale or not self._states or not self._cards.named(name):  # The model may have been loaded just now.
            await self._read_cards(headers)
        if self._dialect is None:
            await self._recognize(headers)  # Only the dialect can tell which model a name stands for.
        if self._configured and name == self._configured.name:
            name = self.engine_name
        if self._cards.named(name) and (name or not self._cards.load_on_demand):
            return await self._snapshot(name, headers)
        return await self._snapshot_for_unlisted(name, headers)

    @property
    def engine_name(self) -> str | None:
        """The name under which to ask this engine for the configured model, as of the last call of `model_state`.

        A name that the engine does not list stands for its model, if it has only one. That never holds for an
        `engine_model` or for an adapter, whose answers would then come from the wrong weights.
        """
        if self._configured is None:
            return None
        name, only_model = self._configured.name, self._cards.only_model
        if self._configured.is_exact or name in self._configured.adapters or self._cards.named(name):
            return name
        return only_model["id"] if only_model else name

    @property
    def card(self) -> Json | None:
        """The card of the configured model. An adapter that is not loaded is described by the model it would adapt."""
        return self._cards.named(self.engine_name) or self._cards.only_model

    @property
    def has_model(self) -> bool:
        """Whether the engine lists the configured model."""
        return self._cards.named(self.engine_name) is not None

    @property
    def is_usable(self) -> bool:
        return self.unready_reason is None and self.has_model and not self.health.is_ejected

    async def list_cards(self, headers: Mapping[str, str]) -> list[Json]:
        status, reply = await self.client.query("/v1/models", headers)
        if status in (401, 403):
            raise failures.from_body(401, reply, ())
        listed = reply.get("data") if status == 200 and isinstance(reply, dict) else None
        cards = [card for card in listed or () if isinstance(card, dict) and isinstance(card.get("id"), str)]
        if not cards:
            raise Unreachable("/v1/models lists no model" if status == 200 else f"/v1/models answers {status}")
        return sorted(cards, key=lambda card: card.get("parent") is not None)  # adapters last

    def query_for(self, name: str, headers: Mapping[str, str]) -> EngineQuery:
        async def query(path: str, body: Json | None = None) -> tuple[int, Any]:
            timeout = self._settings.engine_timeout if self._cards.dialect.capabilities.queues_queries else None
            status, reply = await self.client.query(path, headers, body and {"model": name, **body}, timeout)
            if status in (502, 503, 504):  # an outage must not be taken for something that the engine lacks
                raise Unreachable(f"it answers {status}")
            return status, reply

        return query

    def mark_down(self, reason: str) -> None:
        if reason != self.unready_reason:
            log.warning("%s Waiting for %s.", reason, self.client.root)
        self.unready_reason, self._dialect, self._states = reason, None, {}

    async def _check(self) -> None:
        try:
            status, _ = await self.client.query(
                self._dialect.capabilities.health_route if self._dialect else "/health", {}
            )
            if status >= 500:
                raise Unreachable(f"its health check answers {status}")
            await self._read_cards({})
            if self._dialect is None:
                await self._recognize({})
            if self._cards.load_on_demand:  # Each model is discovered at its first request.
                self.unready_reason = None
            else:
                await self._snapshot(self.engine_name if self.has_model else None, {})
        except ProxyError as error:
            if error.code is not ErrorCode.INVALID_API_KEY:
                self.mark_down(error.message)
            elif self._settings.upstream_api_key or self._settings.api_key:
                self.mark_down("The engine refuses the proxy. Set --upstream-api-key to its key.")
            elif self.unready_reason:
                log.warning("The engine wants a key: discovery waits for a client's. Or set --upstream-api-key.")
                self.unready_reason, self._needs_client_key = None, True
        except Exception:  # the watch must outlive any surprise in an engine's answers
            reason = "Discovery failed; see the proxy's log."
            if self.unready_reason != reason:
                log.exception("Discovery failed.")
            self.mark_down(reason)

    async def _read_cards(self, headers: Mapping[str, str]) -> None:
        """Brings the cards up to this moment. Requests that arrive together share one reading."""
        needed_at = time.monotonic()
        async with self._reading_cards:
            if self._cards_at > needed_at:
                return
            began_at = time.monotonic()
            self._take_cards(replace(self._cards, listed=tuple(await self.list_cards(headers))))
            self._cards_at = began_at
        # Behind a load balancer, an engine can be replaced without ever seeming to be down.
        if self._states.keys() - {UNLISTED, *map(self._cards.identity, self._cards.listed)}:
            log.info("%s now serves something else.", self.client.root)
            self._dialect, self._states = None, {}

    def _take_cards(self, cards: Cards) -> None:
        self._cards = cards
        if self._configured is None:
            return
        name = self._configured.name
        if cards.is_adapter(name):
            self._configured.adapters.add(name)
        substitute = self.engine_name if self.engine_name != name else None
        if substitute and substitute != self._logged_substitute:
            log.warning(
                "%s does not list %s, so its model %s answers instead. Set engine_model to the one that is meant.",
                self.client.root,
                name,
                substitute,
            )
        self._logged_substitute = substitute

    async def _snapshot(self, name: str | None, headers: Mapping[str, str]) -> ModelState:
        """The snapshot for a name that the engine lists."""
        card = self._cards.base_of(name)
        if card and (state := self._states.get(self._cards.identity(card))):
            return state
        if card and self._cards.dialect.loads_on_demand(card):  # Under the lock, this would hold up the other models.
            await self._cards.dialect.load(self.query_for(card["id"], headers), card)
        async with self._discovering:
            dialect = self._dialect or await self._find_dialect(headers)
            card = self._cards.base_of(name)  # The dialect may have shown the name to be an adapter's.
            if card is None:
                return await self._discover(UNLISTED, {"id": UNLISTED}, Dialect(), headers)
            state = await self._discover(self._cards.identity(card), card, dialect, headers)
            self._dialect, self.unready_reason = dialect, None
            return state

    async def _snapshot_for_unlisted(self, name: str | None, headers: Mapping[str, str]) -> ModelState:
        """Some servers answer to any name with their only model. Otherwise nothing is known of what will answer."""
        if name and not self._cards.load_on_demand and (only_model := self._cards.only_model):
            state = await self._snapshot(only_model["id"], headers)
            if not await self._refuses(name, state.model, headers):
                return state
        async with self._discovering:
            return await self._discover(UNLISTED, {"id": UNLISTED}, Dialect(), headers)

    async def _refuses(self, name: str, model: ModelInfo, headers: Mapping[str, str]) -> bool:
        """Whether the engine refuses all names that it does not list, or tokenizes for its model but not for this."""
        if model.dialect.capabilities.refuses_unlisted_names:
            return True

        async def tokenizes(asked_for: str) -> bool:
            return await model.dialect.encode(self.query_for(asked_for, headers), "Hello") is not None

        return not await tokenizes(name) and await tokenizes(model.name)

    async def _recognize(self, headers: Mapping[str, str]) -> None:
        async with self._discovering:
            self._dialect = self._dialect or await self._find_dialect(headers)

    async def _find_dialect(self, headers: Mapping[str, str]) -> Dialect:
        first = self._cards.listed[0]
        query = self.query_for(first["id"], headers)
        dialect = await discover.find_dialect(query, self._settings, first, self.client.root)
        self._take_cards(replace(self._cards, dialect=dialect))
        return dialect

    async def _discover(self, key: str, card: Json, dialect: Dialect, headers: Mapping[str, str]) -> ModelState:
        """The caller holds the lock on discovery, and another may have done the work while it waited."""
        if key not in self._states:
            try:
                model = await discover.find_model(self.query_for(card["id"], headers), self._settings, dialect, card)
            except ConfigError as error:
                raise ProxyError(ErrorCode.ENGINE_UNAVAILABLE, f"The proxy is misconfigured: {error}") from None
            if key == UNLISTED:
                log.warning("A request names a model that %s does not list, so it gets no profile.", self.client.root)
            else:
                discover.report(model)
            self._states[key] = state = ModelState(model, self._interruptions)
            state.learner.start_early(self._settings, self.query_for(card["id"], headers))
        return self._states[key]
