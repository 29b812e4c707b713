"""One engine: whether it is up, and what it serves. After an outage everything is discovered anew."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from proxy.conversation import Json
from proxy.engines import Dialect, failures
from proxy.engines.base import Ask
from proxy.errors import ConfigError, ErrorCode, ProxyError
from proxy.settings import Settings
from proxy.upstreams import discovery
from proxy.upstreams.client import EngineClient, Unreachable
from proxy.upstreams.limits import LearnedLimits
from proxy.upstreams.snapshot import ServedModel

log = logging.getLogger(__name__)
_POLL_SECONDS = {False: 1.0, True: 5.0}  # by readiness


@dataclass
class Served:
    model: ServedModel
    learned: LearnedLimits = field(default_factory=LearnedLimits)
    warned_of_cost: bool = False


class Upstream:
    def __init__(self, settings: Settings) -> None:
        self.client = EngineClient(settings.upstream, settings.upstream_api_key)
        self.problem: str | None = "The engine has not been asked yet."  # None when ready
        self._settings = settings
        self._dialect: Dialect | None = None
        self._served: dict[str, Served] = {}
        self._discovering = asyncio.Lock()

    async def watch(self) -> None:
        while True:
            await self._check()
            await asyncio.sleep(_POLL_SECONDS[self.problem is None])

    async def served(self, name: str | None, headers: Mapping[str, str]) -> Served:
        """`headers` are the client's: its key may be the only one that the engine answers to."""
        if known := self._known(name):
            return known
        async with self._discovering:
            return self._known(name) or await self._discover(name, headers)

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
            status, _ = await self.client.ask("/health", {})
            if status >= 500:
                raise Unreachable(f"/health answers {status}")
            await self.served(None, {})
        except ProxyError as error:
            if error.code is not ErrorCode.INVALID_API_KEY:
                self.lost(error.message)
            elif self._settings.upstream_api_key or self._settings.api_key:
                self.lost("The engine refuses the proxy. Set --upstream-api-key to its key.")
            elif self.problem:
                log.warning("The engine wants a key: discovery waits for a client's. Or set --upstream-api-key.")
                self.problem = None
        except Exception:  # the watch must outlive any surprise in an engine's answers
            if self.problem != (reason := "Discovery failed; see the proxy's log."):
                log.exception("Discovery failed.")
            self.lost(reason)

    def _known(self, name: str | None) -> Served | None:
        if name is None or (self._dialect and self._dialect.serves_one_model):
            return next(iter(self._served.values()), None)
        return self._served.get(name)

    async def _discover(self, name: str | None, headers: Mapping[str, str]) -> Served:
        cards = await self._cards(headers)
        dialect = self._dialect or await discovery.find_dialect(self.asker("", headers), self._settings, cards[0])
        card = cards[0] if dialect.serves_one_model else next((c for c in cards if c["id"] == name), cards[0])
        if not (served := self._served.get(card["id"])):
            try:
                model = await discovery.find_model(self.asker(card["id"], headers), self._settings, dialect, card)
            except ConfigError as error:
                raise ProxyError(ErrorCode.ENGINE_UNAVAILABLE, f"The proxy is misconfigured: {error}") from None
            served = self._served[card["id"]] = Served(model)
        self._dialect, self.problem = dialect, None
        return served

    async def _cards(self, headers: Mapping[str, str]) -> list[Json]:
        status, reply = await self.client.ask("/v1/models", headers)
        if status in (401, 403):
            raise failures.from_body(401, reply, ())
        listed = reply.get("data") if status == 200 and isinstance(reply, dict) else None
        cards = [card for card in listed or () if isinstance(card, dict) and isinstance(card.get("id"), str)]
        if not cards:
            raise Unreachable("/v1/models lists no model" if status == 200 else f"/v1/models answers {status}")
        return sorted(cards, key=lambda card: card.get("parent") is not None)  # adapters last
