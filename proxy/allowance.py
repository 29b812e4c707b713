"""A bound on the bytes that all requests together hold."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from proxy.errors import ErrorCode, ProxyError


class Allowance:
    def __init__(self, total: int, patience: float = 2.0, exempt: int = 1 << 16) -> None:
        self.exempt = exempt  # of each request, so that text is still served while uploads hold all the rest
        self.free = self.total = total
        self._patience = patience
        self._released = asyncio.Event()

    @contextmanager
    def lease(self) -> Iterator["Lease"]:
        lease = Lease(self)
        try:
            yield lease
        finally:
            lease.release()

    async def take(self, amount: int, lease: "Lease") -> None:
        try:
            async with asyncio.timeout(self._patience):
                # A request that is alone always goes on: it has limits of its own, and waiting would free nothing.
                while amount > self.free and self.free + lease.held < self.total:
                    self._released.clear()
                    await self._released.wait()
        except TimeoutError:
            raise ProxyError(ErrorCode.OVERLOADED, "Too much media is in flight. Retry shortly.") from None
        self.free -= amount

    def give_back(self, amount: int) -> None:
        self.free += amount
        self._released.set()


class Lease:
    """One request's share. It grows as bytes arrive, so a declared length reserves nothing."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._exempt = allowance.exempt
        self.held = 0

    async def grow(self, amount: int) -> None:
        amount, self._exempt = max(0, amount - self._exempt), max(0, self._exempt - amount)
        if amount:
            await self._allowance.take(amount, self)
        self.held += amount

    def release(self) -> None:
        self._allowance.give_back(self.held)
        self.held = 0
