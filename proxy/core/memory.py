"""A bound on the bytes that all requests together hold, and the queue in which requests wait for their share."""

import asyncio
import time
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

from proxy.core.errors import ErrorCode, ProxyError

MIB = 1 << 20
LONGEST_WAIT = 600.0  # seconds; the OpenAI and Anthropic clients have given up by then


@dataclass(eq=False)
class _Waiter:
    reservation: "Reservation"
    amount: int
    granted: asyncio.Future[None]


class MemoryLimiter:
    """Bounds the bytes that all requests hold.

    A request that holds nothing yet waits in its lane until there is room for it. The lanes take turns.

    A request that holds something may grow whenever the *others* are within the limit. That is always true of the one
    that grew last, so half-read bodies never all wait for one another. The limit is exceeded by one request at most.

    Large documents can fill the limit for minutes. So a small request that finds no room borrows from a reserve beside
    the limit, of which one client can have half.
    """

    def __init__(self, total: int, max_queued: int = 1024, exempt: int = 1 << 16, reserve: int = 0) -> None:
        self.total = total
        # Each request gets this many bytes uncounted, so that text is still served while uploads hold all the rest.
        self.exempt = exempt
        self.held = 0
        self._reserve = reserve
        self._max_queued = max_queued
        self._lanes: dict[Hashable, deque[_Waiter]] = {}  # The first has the next turn.
        self._growing: deque[_Waiter] = deque()
        self._holders: set[Reservation] = set()
        self._borrowers: set[Reservation] = set()

    @property
    def borrowed(self) -> int:
        return sum(each.borrowed for each in self._borrowers)

    @property
    def queued(self) -> int:
        return len(self._growing) + sum(map(len, self._lanes.values()))

    def reserve(self, client: Hashable = None, expected: int = 0) -> "Reservation":
        """`expected` is the length that the body declares.

        Each client has a lane for each order of size, so that its screenshots do not wait behind its batch of scans.
        """
        return Reservation(self, client, expected)

    def try_acquire(self, reservation: "Reservation", amount: int) -> bool:
        is_behind_others = not reservation.size and reservation.lane in self._lanes
        return not is_behind_others and self._take(reservation, amount)

    async def acquire(self, reservation: "Reservation", amount: int) -> None:
        """Waits in the queue, and raises `overloaded` if the queue is full or does not move."""
        waiter = _Waiter(reservation, amount, asyncio.get_running_loop().create_future())
        queue = self._growing if reservation.held else self._lanes.setdefault(reservation.lane, deque())
        queue.append(waiter)
        if not reservation.held and self.queued > self._max_queued:
            self._refuse_one()
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                await waiter.granted
        except TimeoutError:
            raise _overloaded(f"The request waited {LONGEST_WAIT:g} s for memory (--max-inflight-mib).") from None
        finally:
            if waiter in queue:
                queue.remove(waiter)
            self._wake()

    def release(self, reservation: "Reservation") -> None:
        self.held -= reservation.held
        reservation.held = reservation.borrowed = reservation.expected = 0
        self._holders.discard(reservation)
        self._borrowers.discard(reservation)
        self._wake()

    def _take(self, reservation: "Reservation", amount: int) -> bool:
        if self._has_room(reservation, amount):
            self.held += amount
            reservation.held += amount
            self._holders.add(reservation)
        elif self._may_borrow(reservation, amount):
            reservation.borrowed += amount
            self._borrowers.add(reservation)
        else:
            return False
        return True

    def _has_room(self, reservation: "Reservation", amount: int) -> bool:
        if reservation.held or not self.held:
            return self.held - reservation.held <= self.total
        # What is still to come for its lane counts too, or a burst would fill the memory with the beginnings of bodies.
        # Other lanes ignore it, so a client that declares much and sends little holds up only its like.
        coming = sum(max(0, each.expected - each.size) for each in self._holders if each.lane == reservation.lane)
        return self.held + coming + amount <= self.total

    def _may_borrow(self, reservation: "Reservation", amount: int) -> bool:
        """A body counts by the length that it declares, so that one that has begun can also finish."""
        by_client = by_all = max(reservation.expected, reservation.size + amount)
        for other in self._borrowers - {reservation}:
            claimed = max(other.expected, other.borrowed)
            by_all += claimed
            by_client += claimed if other.client == reservation.client else 0
        return by_all <= self._reserve and by_client <= self._reserve // 2

    def _wake(self) -> None:
        self._serve_growing()
        turns = deque(self._lanes)
        while turns:
            lane = turns.popleft()
            queue = self._lanes[lane]
            if queue and self._serve(queue[0]):
                self._promote(queue.popleft().reservation, queue)
                self._lanes[lane] = self._lanes.pop(lane)
                turns.append(lane)
            elif not queue:
                del self._lanes[lane]

    def _serve_growing(self) -> None:
        for waiter in [*self._growing]:
            if self._serve(waiter):
                self._growing.remove(waiter)

    def _promote(self, reservation: "Reservation", lane: deque[_Waiter]) -> None:
        """Once a request holds memory, its other tasks must not wait behind requests that need that memory."""
        if reservation.held and (siblings := [waiter for waiter in lane if waiter.reservation is reservation]):
            for waiter in siblings:
                lane.remove(waiter)
            self._growing.extend(siblings)
            self._serve_growing()

    def _serve(self, waiter: _Waiter) -> bool:
        """Returns whether the waiter can leave its queue."""
        if not waiter.granted.done() and self._take(waiter.reservation, waiter.amount):
            waiter.granted.set_result(None)
        return waiter.granted.done()

    def _refuse_one(self) -> None:
        """The last of the longest lane is refused, so the client that filled the queue is the one to notice."""
        waiter = max(self._lanes.values(), key=len).pop()
        if not waiter.granted.done():
            waiter.granted.set_exception(_overloaded(f"Over {self._max_queued} requests are queued (--max-queued)."))


class Reservation:
    """One request's share. It grows as bytes arrive."""

    def __init__(self, limiter: MemoryLimiter, client: Hashable = None, expected: int = 0) -> None:
        self._limiter = limiter
        self._exempt = limiter.exempt
        self.client = client  # Memory and workers are shared fairly between the values of this.
        self.lane = (client, expected.bit_length() // 2)
        self.expected = expected - limiter.exempt
        self.held = self.borrowed = 0
        self.waited = 0.0  # seconds in the queue

    @classmethod
    def unlimited(cls, client: Hashable = None) -> Self:
        """Returns a reservation that shares its limiter with no other request, and so never waits."""
        return cls(MemoryLimiter(0), client)

    @property
    def size(self) -> int:
        return self.held + self.borrowed

    @property
    def is_memory_short(self) -> bool:
        return self._limiter.held > self._limiter.total // 2 or self._limiter.queued > 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    async def add(self, amount: int, clock: asyncio.Timeout | None = None) -> None:
        """Waits until `amount` more bytes may be held. The caller's `clock` stands still meanwhile."""
        exempted = min(amount, self._exempt)
        self._exempt -= exempted
        amount -= exempted
        if not amount or self._limiter.try_acquire(self, amount):
            return
        began, waited_before, deadline = time.monotonic(), self.waited, clock and clock.when()
        if clock:
            clock.reschedule(None)
        await self._limiter.acquire(self, amount)
        waited = time.monotonic() - began
        self.waited = max(self.waited, waited_before + waited)  # Several of a request's tasks can wait at once.
        if clock and deadline:
            clock.reschedule(deadline + waited)

    def release(self) -> None:
        if self.size:
            self._limiter.release(self)


def _overloaded(reason: str) -> ProxyError:
    return ProxyError(ErrorCode.OVERLOADED, f"{reason} Retry shortly.")
