"""One engine: whether it is up, and what it serves. After an outage or a change, all is discovered anew."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from proxy.conversation import Json
from proxy.engines import Dialect, failures
from proxy.engines.base import Ask
from proxy.errors import ConfigError, ErrorCode, ProxyError
from proxy.settings import Settings
from proxy.upstreams import discovery
from proxy.upstreams.client import Connect, Unreachable
from proxy.upstreams.image_costs import ImageCosts
from proxy.upstreams.limits import LearnedLimits
from proxy.upstreams.snapshot import ServedModel

log = logging.getLogger(__name__)
POLL_SECONDS = {False: 1.0, True: 5.0}  # by readiness


@dataclass
class Served:
    """A snapshot, and what has been learned of it since."""

    model: ServedModel
    learned: LearnedLimits = field(default_factory=LearnedLimits)
    image_costs: ImageCosts = field(default_factory=ImageCosts)
    warned_of_cost: bool = False
    counts_disagree: bool = False  # on the last request whose coordinates depended on the prediction


class Upstream:
    def __init__(self, url: str, settings: Settings, connect: Connect, main_model: str | None = None) -> None:
        self.client = connect(url, settings.upstream_api_key)
        self.problem: str | None = "The engine has not been asked yet."  # None when ready
        self.checked = asyncio.Event()
        self.busy = 0
        self.last_chosen = 0.0
        self._settings = settings
        self._main_model = main_model
        self._dialect: Dialect | None = None
        self._cards: list[Json] = []
        self._cards_at = 0.0
        self._locked_out = False  # only clients hold the engine's key
        self._served: dict[str, Served] = {}
        self._discovering = asyncio.Lock()

    async def watch(self) -> None:
        while True:
            await self._check()
            self.checked.set()
            await asyncio.sleep(POLL_SECONDS[self.problem is None])

    def occupy(self) -> None:
        self.busy += 1
        self.last_chosen = time.monotonic()

    def vacate(self) -> None:
        self.busy -= 1

    async def served(self, name: str | None, headers: Mapping[str, str]) -> Served:
        """`headers` are the client's: its key may be the only one that the engine answers to."""
        if self._locked_out and self._served and time.monotonic() > self._cards_at + POLL_SECONDS[True]:
            await self._notice_changes(headers)
        if known := self._known(name):
            return known
        async with self._discovering:
            return self._known(name) or await self._discover(name, headers)

    def card_for(self, name: str | None) -> Json | None:
        """The card of that name, or else the engine's first."""
        return next((card for card in self._cards if card["id"] == name), self._cards[0] if self._cards else None)

    async def list_cards(self, headers: Mapping[str, str]) -> list[Json]:
        status, reply = await self.client.ask("/v1/models", headers)
        if status in (401, 403):
            raise failures.from_body(401, reply, ())
        listed = reply.get("data") if status == 200 and isinstance(reply, dict) else None
        cards = [card for card in listed or () if isinstance(card, dict) and isinstance(card.get("id"), str)]
        if not cards:
            raise Unreachable("/v1/models lists no model" if status == 200 else f"/v1/models answers {status}")
        return sorted(cards, key=lambda card: card.get("parent") is not None)  # adapters last

    def asker(self, name: str, headers: Mapping[str, str]) -> Ask:
        async def ask(path: str, body: Json | None = None) -> tuple[int, Any]:
            status, reply = await self.client.ask(path, headers, body and {"model": name, **body})
            if status in (502, 503, 504):  # an outage must not be taken for something that the engine lacks
                raise Unreachable(f"it answers {status}")
            return status, reply

        return ask

    def lost(self, reason: str) -> None:
        if reason != self.problem:
            log.warning("%s Waiting for %s.", reason, self.client.root)
        self.problem, self._dialect, self._served = reason, None, {}

    async def _check(self) -> None:
        try:
            status, _ = await self.client.ask(self._dialect.health_route if self._dialect else "/health", {})
            if status >= 500:
                raise Unreachable(f"its health check answers {status}")
            if self._served:
                await self._notice_changes({})
            await self.served(self._main_model, {})
        except ProxyError as error:
            if error.code is not ErrorCode.INVALID_API_KEY:
                self.lost(error.message)
            elif self._settings.upstream_api_key or self._settings.api_key:
                self.lost("The engine refuses the proxy. Set --upstream-api-key to its key.")
            elif self.problem:
                log.warning("The engine wants a key: discovery waits for a client's. Or set --upstream-api-key.")
                self.problem, self._locked_out = None, True
        except Exception:  # the watch must outlive any surprise in an engine's answers
            if self.problem != (reason := "Discovery failed; see the proxy's log."):
                log.exception("Discovery failed.")
            self.lost(reason)

    async def _notice_changes(self, headers: Mapping[str, str]) -> None:
        """Behind a load balancer, an engine can be replaced without ever seeming to be down."""
        self._cards, self._cards_at = await self.list_cards(headers), time.monotonic()
        if self._served.keys() - set(map(_identity, self._cards)):
            log.info("%s now serves something else.", self.client.root)
            self._dialect, self._served = None, {}

    def _base_card(self, name: str | None, dialect: Dialect) -> Json:
        card = self.card_for(name) if dialect.tells_adapters else None
        return self.card_for(card.get("parent") or card["id"] if card else None) or {}

    def _known(self, name: str | None) -> Served | None:
        return self._served.get(_identity(self._base_card(name, self._dialect))) if self._dialect else None

    async def _discover(self, name: str | None, headers: Mapping[str, str]) -> Served:
        self._cards = cards = await self.list_cards(headers)
        ask = self.asker(cards[0]["id"], headers)
        dialect = self._dialect or await discovery.find_dialect(ask, self._settings, cards[0], self.client.root)
        card = self._base_card(name, dialect)
        try:
            model = await discovery.find_model(self.asker(card["id"], headers), self._settings, dialect, card)
        except ConfigError as error:
            raise ProxyError(ErrorCode.ENGINE_UNAVAILABLE, f"The proxy is misconfigured: {error}") from None
        served = self._served[_identity(card)] = Served(model)
        self._dialect, self.problem = dialect, None
        return served


def _identity(card: Json) -> str:
    """The same for all the names of one model."""
    return repr([card.get("root") or card.get("id"), card.get("owned_by"), card.get("max_model_len")])
