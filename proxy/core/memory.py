"""A bound on the bytes that all requests together hold."""

import asyncio
from typing import Self

from proxy.core.errors import ErrorCode, ProxyError


class Allowance:
    def __init__(self, total: int, patience: float = 2.0, exempt: int = 1 << 16) -> None:
        self.exempt = exempt  # of each request, so that text is still served while uploads hold all the rest
        self.free = self.total = total
        self._patience = patience
        self._released = asyncio.Event()
        self._waiting: list[Lease] = []

    def lease(self) -> "Lease":
        return Lease(self)

    async def take(self, amount: int, lease: "Lease") -> None:
        if not self._has_room(amount, lease):
            await self._wait(amount, lease)
        self.free -= amount

    def give_back(self, amount: int) -> None:
        self.free += amount
        self._released.set()

    def _has_room(self, amount: int, lease: "Lease") -> bool:
        # A request that is alone always goes on: it has limits of its own, and waiting would free nothing.
        return amount <= self.free or self.free + lease.held >= self.total

    async def _wait(self, amount: int, lease: "Lease") -> None:
        # Half-read bodies that filled the allowance would all wait for one another, and all fail.
        waiting = {*self._waiting, lease}
        if lease.held and len(waiting) > 1 and sum(each.held for each in waiting) > self.total // 2:
            raise _overloaded()
        self._waiting.append(lease)
        try:
            async with asyncio.timeout(self._patience):
                while not self._has_room(amount, lease):
                    self._released.clear()
                    await self._released.wait()
        except TimeoutError:
            raise _overloaded() from None
        finally:
            self._waiting.remove(lease)


class Lease:
    """One request's share. It grows as bytes arrive, so a declared length reserves nothing."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._exempt = allowance.exempt
        self.held = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    async def grow(self, amount: int) -> None:
        amount, self._exempt = max(0, amount - self._exempt), max(0, self._exempt - amount)
        if amount:
            await self._allowance.take(amount, self)
        self.held += amount

    def release(self) -> None:
        if self.held:
            self._allowance.give_back(self.held)
        self.held = 0


def _overloaded() -> ProxyError:
    return ProxyError(ErrorCode.OVERLOADED, "Too much media is in flight. Retry shortly.")
