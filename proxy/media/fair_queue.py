"""Shares something scarce between clients: threads, processes, or the pixels that may be decoded at once."""

import asyncio
import math
from collections import Counter, deque
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field


@dataclass(eq=False)
class _Claim:
    client: Hashable
    amount: int
    granted: asyncio.Event = field(default_factory=asyncio.Event)


class FairQueue:
    """Clients take turns at `capacity`, and each client's jobs keep their order.

    A running job cannot be paused, so turns alone would let one client's slow jobs keep all others waiting. Therefore a
    quarter more is kept spare, for clients that have nothing running.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = self._free = capacity
        self._free_spare = math.ceil(capacity / 4)
        self.total = capacity + self._free_spare
        self._waiting: dict[Hashable, deque[_Claim]] = {}  # The first client has the next turn.
        self._running = Counter[Hashable]()
        self._on_spare: set[Hashable] = set()

    @asynccontextmanager
    async def taking(self, client: Hashable, amount: int = 1) -> AsyncIterator[None]:
        """Holds `amount` for the length of the block. An amount beyond the capacity takes all of the capacity."""
        claim = _Claim(client, min(amount, self._capacity))
        self._waiting.setdefault(client, deque()).append(claim)
        self._serve()
        try:
            await claim.granted.wait()
            yield
        finally:
            if claim.granted.is_set():
                self._give_back(claim)
            else:
                self._dequeue(claim)
            self._serve()

    def _serve(self) -> None:
        # Nobody passes the client whose turn it is, or a stream of small jobs would keep a large one out for ever.
        while (claim := self._next_in_turn()) and claim.amount <= self._free:
            self._free -= claim.amount
            self._grant(claim)
        for claim in [claims[0] for claims in self._waiting.values()] if self._free_spare else ():
            if claim.client not in self._running and claim.amount <= self._free_spare:
                self._free_spare -= claim.amount
                self._on_spare.add(claim.client)
                self._grant(claim)

    def _next_in_turn(self) -> _Claim | None:
        """A client that uses the spare gets nothing else meanwhile, so that no client ever holds everything."""
        return next((claims[0] for client, claims in self._waiting.items() if client not in self._on_spare), None)

    def _grant(self, claim: _Claim) -> None:
        self._dequeue(claim)
        if claim.client in self._waiting:
            self._waiting[claim.client] = self._waiting.pop(claim.client)  # Its next turn comes after all others.
        self._running[claim.client] += 1
        claim.granted.set()

    def _dequeue(self, claim: _Claim) -> None:
        self._waiting[claim.client].remove(claim)
        if not self._waiting[claim.client]:
            del self._waiting[claim.client]

    def _give_back(self, claim: _Claim) -> None:
        self._running[claim.client] -= 1
        if not self._running[claim.client]:
            del self._running[claim.client]
        if claim.client in self._on_spare:
            self._on_spare.remove(claim.client)
            self._free_spare += claim.amount
        else:
            self._free += claim.amount
