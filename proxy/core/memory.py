"""A bound on the bytes that all requests together hold."""

import asyncio
from typing import Self

from proxy.core.errors import ErrorCode, ProxyError

MIB = 1 << 20


class MemoryLimiter:
    """Bounds the bytes that all requests hold. A request waits up to `timeout` seconds for memory, then gets a 503."""

    def __init__(self, total: int, timeout: float = 2.0, exempt: int = 1 << 16) -> None:
        # Each request gets this many bytes uncounted, so that text is still served while uploads hold all the rest.
        self.exempt = exempt
        self.free = self.total = total
        self._timeout = timeout
        self._released = asyncio.Event()
        self._waiting: list[Reservation] = []

    def reserve(self) -> "Reservation":
        return Reservation(self)

    async def acquire(self, amount: int, reservation: "Reservation") -> None:
        if not self._has_room(amount, reservation):
            await self._wait(amount, reservation)
        self.free -= amount

    def release(self, amount: int) -> None:
        self.free += amount
        self._released.set()

    def _has_room(self, amount: int, reservation: "Reservation") -> bool:
        # A request that is alone always goes on: it has limits of its own, and waiting would free nothing.
        return amount <= self.free or self.free + reservation.held >= self.total

    async def _wait(self, amount: int, reservation: "Reservation") -> None:
        # Half-read bodies that together reached the limit would all wait for one another, and all fail.
        waiting = {*self._waiting, reservation}
        if reservation.held and len(waiting) > 1 and sum(each.held for each in waiting) > self.total // 2:
            raise _overloaded()
        self._waiting.append(reservation)
        try:
            async with asyncio.timeout(self._timeout):
                while not self._has_room(amount, reservation):
                    self._released.clear()
                    await self._released.wait()
        except TimeoutError:
            raise _overloaded() from None
        finally:
            self._waiting.remove(reservation)


class Reservation:
    """One request's share. It grows as bytes arrive, so a declared length reserves nothing."""

    def __init__(self, limiter: MemoryLimiter) -> None:
        self._limiter = limiter
        self._exempt = limiter.exempt
        self.held = 0

    @classmethod
    def unlimited(cls) -> Self:
        """Returns a reservation that shares its limiter with no other request, and so never waits."""
        return cls(MemoryLimiter(0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    async def add(self, amount: int) -> None:
        exempted = min(amount, self._exempt)
        self._exempt -= exempted
        amount -= exempted
        if amount:
            await self._limiter.acquire(amount, self)
        self.held += amount

    def hand_over(self) -> "Reservation":
        """Moves the share to a new reservation, for work that outlives this one."""
        successor = Reservation(self._limiter)
        successor.held, self.held = self.held, 0
        return successor

    def release(self) -> None:
        if self.held:
            self._limiter.release(self.held)
        self.held = 0


def _overloaded() -> ProxyError:
    return ProxyError(ErrorCode.OVERLOADED, "Too much media is in flight. Retry shortly.")
