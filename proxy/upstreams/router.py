"""Which engine gets a request. A router never changes: a reload makes a new one, and open requests keep the old."""

import asyncio
from dataclasses import dataclass

from blake3 import blake3

from proxy.core.errors import ErrorCode, ProxyError
from proxy.settings.schema import Settings
from proxy.upstreams.client import Connect
from proxy.upstreams.upstream import Upstream

# A replica is overloaded when its open requests exceed the mean by this factor, and by this many more.
_LOAD_FACTOR, _LOAD_SLACK = 1.25, 2


@dataclass(frozen=True)
class Pool:
    """The replicas of one model. The pool without a name is `--upstream`'s, and takes any name that is left."""

    name: str | None
    settings: Settings
    replicas: tuple[Upstream, ...]

    def by_preference(self, key: bytes | None = None) -> list[Upstream]:
        """The usable replicas come first. Among them, a conversation's `key` decides, or else which is least busy."""
        if len(self.replicas) == 1:
            return [*self.replicas]
        loads = [replica.busy for replica in self.replicas if replica.is_usable] or [0]
        bound = _LOAD_FACTOR * sum(loads) / len(loads) + _LOAD_SLACK

        def rank(replica: Upstream) -> tuple[object, ...]:
            state = (replica.unready_reason is not None, not replica.has_model, replica.health.is_ejected)
            if key is None:
                return (*state, replica.busy, replica.last_chosen)
            return (*state, replica.busy > bound, _score(key, replica.client.root))

        return sorted(self.replicas, key=rank)

    def has_usable_besides(self, replica: Upstream) -> bool:
        return any(other.is_usable for other in self.replicas if other is not replica)


class Router:
    """The pools of one configuration."""

    def __init__(self, settings: Settings, connect: Connect) -> None:
        self.settings = settings
        self.named: dict[str, Pool] = {}
        self.pools: list[Pool] = []
        for name, entry in settings.models.items():
            own = settings.for_model(entry)
            self.pools.append(Pool(name, own, tuple(Upstream(url, own, connect, name) for url in entry.upstreams)))
            self.named |= dict.fromkeys([name, *entry.aliases], self.pools[-1])
        self.fallback = None
        if settings.upstream:
            self.fallback = Pool(None, settings, (Upstream(settings.upstream, settings, connect),))
            self.pools.append(self.fallback)
        self.upstreams = [replica for pool in self.pools for replica in pool.replicas]
        self._watches: list[asyncio.Task[None]] = []

    def pool_for(self, name: object) -> Pool:
        if pool := (self.named.get(name) if isinstance(name, str) else None) or self.fallback:
            return pool
        if name is None and len(self.pools) == 1:
            return self.pools[0]
        raise ProxyError(
            ErrorCode.MODEL_NOT_FOUND, f"Give one of these as the model: {', '.join(self.named)}.", "model"
        )

    @property
    def unready_reason(self) -> str | None:
        """None if any engine is ready: one model's outage must not take the others off the load balancer."""
        problems = [upstream.unready_reason for upstream in self.upstreams]
        return problems[0] if all(problems) else None

    def start(self) -> None:
        self._watches = [asyncio.create_task(upstream.watch()) for upstream in self.upstreams]

    async def checked(self) -> None:
        """Returns once every engine has been asked."""
        for upstream in self.upstreams:
            await upstream.checked.wait()

    async def stop(self) -> None:
        for watch in self._watches:
            watch.cancel()
        await asyncio.gather(*self._watches, return_exceptions=True)


def _score(key: bytes, url: str) -> bytes:
    """The replica with the lowest score is the conversation's own, which is known as rendezvous hashing.

    All copies of the proxy agree on it without sharing state, and losing a replica moves only its own conversations.
    """
    return blake3(key + url.encode()).digest()
