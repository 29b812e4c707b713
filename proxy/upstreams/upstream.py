"""One engine: whether it is up, and what it serves. After an outage or a change, all is discovered anew."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cachetools import TTLCache

from proxy.core.conversation import Json
from proxy.core.errors import ConfigError, ErrorCode, ProxyError
from proxy.discovery import discover
from proxy.discovery.image_costs import Interruptions
from proxy.discovery.model_info import ModelInfo
from proxy.discovery.state import ModelState
from proxy.engines import Dialect, failures
from proxy.engines.base import EngineQuery
from proxy.settings.schema import Settings
from proxy.upstreams.cards import Cards
from proxy.upstreams.client import Connect, Unreachable
from proxy.upstreams.health import Health

log = logging.getLogger(__name__)
POLL_SECONDS = {False: 1.0, True: 5.0}  # The key is whether the engine is ready.
UNLISTED = "(unlisted)"  # The name of the snapshot for models that the engine does not list.
_KEYS_REMEMBERED, _KEY_SECONDS = 1024, 60
_LONGEST_KEY = 4096  # A gateway may refuse a longer header, which a probe would take for the engine's answer.


class _EngineLock:
    """A lock around questions to an engine. If its holder finds the engine down, all who were waiting fail with it.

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
            raise Unreachable(self._reason, is_down=True)

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Unreachable) and error.is_down:
            self._outages, self._reason = self._outages + 1, error.reason
        self._lock.release()


class Upstream:
    """One engine, with its list of models and a snapshot of each that has been asked for."""

    def __init__(self, url: str, settings: Settings, connect: Connect, entry: str | None = None) -> None:
        """`entry` is the name under `models` that the engine serves, if it is configured there."""
        self.client = connect(url, settings.upstream_api_key)
        self.unready_reason: str | None = "The engine has not been asked yet."  # It is None when ready.
        self.checked = asyncio.Event()
        self.busy = 0
        self.last_chosen = 0.0
        self.health = Health(url)
        self._settings = settings
        self._engine_model = settings.models[entry].engine_model if entry else None
        self._wanted_name = self._engine_model or entry
        self._dialect: Dialect | None = None
        self._cards = Cards()
        self._cards_at = 0.0  # The reading of the cards began at this time.
        self._reading_cards = _EngineLock()
        self._logged_name: str | None = None
        self._needs_client_key: bool | None = None  # It is None until the engine has been asked without a key.
        self._accepted_keys: TTLCache[str, bool] = TTLCache(_KEYS_REMEMBERED, _KEY_SECONDS)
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
                state.costs.stop()

    def acquire(self) -> None:
        self.busy += 1
        self.last_chosen = time.monotonic()

    def release(self) -> None:
        self.busy -= 1

    async def model_state(self, name: str | None, headers: Mapping[str, str]) -> ModelState:
        """`headers` are the client's. If the engine refuses the key among them, so does this."""
        if self.client.is_frozen:
            raise Unreachable("it is frozen")
        is_stale = self._needs_client_key and time.monotonic() > self._cards_at + POLL_SECONDS[True]
        is_listed = self._cards.named(self.engine_name or name)
        if is_stale or not self._states or not is_listed:  # The model may have been loaded just now.
            await self._read_cards(headers)
        if self._dialect is None:
            await self._recognize(headers)  # Only the dialect can tell which model a name stands for.
        if self._needs_client_key is not False:
            await self._require_key(headers)
        name = self.engine_name or name
        if self._cards.named(name) and (name or not self._cards.load_on_demand):
            return await self._snapshot(name, headers)
        # SGLang, which would answer an unknown name with its base model, takes an adapter as `base:adapter`.
        if self._wanted_name and self._cards.dialect.capabilities.serves_adapters and ":" not in self._wanted_name:
            raise ProxyError(ErrorCode.MODEL_NOT_FOUND, self._unlisted_problem(), "model")
        return await self._snapshot_for_unlisted(name, headers)

    @property
    def engine_name(self) -> str | None:
        """The name under which to ask this engine for the configured model, as of the last call of `model_state`.

        A name that the engine does not list stands for its only model, unless it could be that of an adapter that is
        not loaded. The answers would then come from the wrong weights.
        """
        name, cards = self._wanted_name, self._cards
        if name is None or self._engine_model or cards.dialect.capabilities.serves_adapters or cards.named(name):
            return name
        return cards.only_model["id"] if cards.only_model else name

    @property
    def context_length(self) -> int | None:
        """That of the configured model, if it is known."""
        card = self._cards.base_of(self.engine_name)
        state = self._states.get(self._cards.identity(card)) if card else None
        return state.limits(self._settings).context if state else None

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

    async def list_cards(self, headers: Mapping[str, str], patience: float | None = None) -> list[Json]:
        status, reply = await self.client.query("/v1/models", headers, None, patience)
        if status in (401, 403):
            raise failures.from_body(401, reply, ())
        if headers and status in (400, 413, 429, 431):  # A gateway refuses this client, and may take others.
            raise failures.from_body(status, reply, ())
        listed = reply.get("data") if status == 200 and isinstance(reply, dict) else None
        cards = [card for card in listed or () if isinstance(card, dict) and isinstance(card.get("id"), str)]
        if not cards:
            raise Unreachable("/v1/models lists no model" if status == 200 else f"/v1/models answers {status}")
        return sorted(cards, key=lambda card: card.get("parent") is not None)  # Adapters come last.

    def query_for(self, name: str, headers: Mapping[str, str]) -> EngineQuery:
        """The answers hold for all clients, so a query carries no more of one client's headers than it needs."""

        async def query(path: str, body: Json | None = None) -> tuple[int, Any]:
            key = headers.get("authorization", "")
            needed = {"authorization": key} if 0 < len(key) <= _LONGEST_KEY else {}
            patience = self._settings.engine_timeout if self._cards.dialect.capabilities.queues_queries else None
            status, reply = await self.client.query(
                path, headers if self._needs_client_key else needed, body and {"model": name, **body}, patience
            )
            if status in (502, 503, 504):  # An outage must not be taken for something that the engine lacks.
                raise Unreachable(f"it answers {status}")
            return status, reply

        return query

    def mark_down(self, reason: str) -> None:
        if reason != self.unready_reason:
            log.warning("%s Waiting for %s.", reason, self.client.root)
        self.unready_reason, self._dialect, self._states, self._needs_client_key = reason, None, {}, None

    async def _check(self) -> None:
        try:
            await self._check_and_discover()
        except Unreachable as error:
            # An engine that still writes to other calls is only slow.
            if not error.is_silent or not self._was_heard_lately:
                self.mark_down(error.message)
        except ProxyError as error:
            if error.code is not ErrorCode.INVALID_API_KEY:
                self.mark_down(error.message)
            elif self._settings.upstream_api_key or self._settings.api_key:
                self.mark_down("The engine refuses the proxy. Set --upstream-api-key to its key.")
            else:
                if self.unready_reason:
                    log.warning("The engine wants a key: discovery waits for a client's. Or set --upstream-api-key.")
                self.unready_reason, self._needs_client_key = None, True
        except Exception:  # The watch must outlive any surprise in an engine's answers.
            reason = "Discovery failed; see the proxy's log."
            if self.unready_reason != reason:
                log.exception("Discovery failed.")
            self.mark_down(reason)

    async def _check_and_discover(self) -> None:
        patience = self._settings.health_timeout if self.client.answers_while_busy else None
        await self._check_health(patience)
        await self._read_cards({}, patience)
        if self._dialect is None:
            await self._recognize({})
        if self._needs_client_key is not False:
            await self._require_key({})
        if self._cards.load_on_demand:  # Each model is discovered at its first request.
            self.unready_reason = None
        else:
            await self._snapshot(self.engine_name if self.has_model else None, {})

    async def _check_health(self, patience: float | None) -> None:
        client, route = self.client, self._dialect.capabilities.health_route if self._dialect else "/health"
        try:
            status, _ = await client.query(route, {}, None, patience)
        except Unreachable as error:
            client.is_frozen = error.is_silent and client.answers_while_busy and not self._was_heard_lately
            if client.is_frozen:
                client.end_calls()
            raise
        client.is_frozen = False
        if status >= 500:
            raise Unreachable(f"its health check answers {status}")

    @property
    def _was_heard_lately(self) -> bool:
        return time.monotonic() < self.client.heard_at + self._settings.health_timeout

    async def _require_key(self, headers: Mapping[str, str]) -> None:
        """Raises if the engine would refuse this client, so that the proxy does no work for it."""
        route, key = self._cards.dialect.capabilities.key_route, headers.get("authorization")
        if self._needs_client_key is None:
            self._needs_client_key = (await self.client.query(route, {}))[0] in (401, 403)
        if not self._needs_client_key or key in self._accepted_keys:
            return
        status, reply = await self.client.query(route, headers)
        if status != 200:
            raise failures.from_body(401 if status == 403 else status, reply, ())
        if key:
            self._accepted_keys[key] = True
        if not headers:  # This was the proxy's own check, so the engine no longer wants a key.
            self._needs_client_key = False

    async def _read_cards(self, headers: Mapping[str, str], patience: float | None = None) -> None:
        """Brings the cards up to this moment. Requests that arrive together share one reading."""
        needed_at = time.monotonic()
        async with self._reading_cards:
            if self._cards_at > needed_at:
                return
            began_at = time.monotonic()
            self._cards = replace(self._cards, listed=tuple(await self.list_cards(headers, patience)))
            self._cards_at = began_at
        # Behind a load balancer, an engine can be replaced without ever seeming to be down.
        if self._states.keys() - {UNLISTED, *map(self._cards.identity, self._cards.listed)}:
            log.info("%s now serves something else.", self.client.root)
            self._dialect, self._states = None, {}

    def _unlisted_problem(self) -> str:
        listed = ", ".join(card["id"] for card in self._cards.listed)
        return (
            f"The engine does not list {self._wanted_name}. If that is an adapter, load it. "
            f"If it is another name for a model, set engine_model to one of these: {listed}."
        )

    def _log_unlisted_name(self) -> None:
        if not self._wanted_name or self._cards.named(self._wanted_name) or self._logged_name == self.engine_name:
            return
        self._logged_name = self.engine_name
        if self.has_model:
            log.info("%s does not list %s, so %s answers.", self.client.root, self._wanted_name, self.engine_name)
        else:
            log.warning("%s: %s", self.client.root, self._unlisted_problem())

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
        self._cards = replace(self._cards, dialect=dialect)
        self.client.answers_while_busy = type(dialect) is not Dialect
        self._log_unlisted_name()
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
            state.costs.start_early(self._settings, self.query_for(card["id"], headers))
        return self._states[key]
