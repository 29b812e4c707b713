"""Keeps an engine that has stopped reading from taking the memory that other engines' requests need."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 2.0
_GAP_SECONDS = 0.02  # A request that leaves the queue gets this long to come back from the spool and be counted.


class Backlog:
    """The bytes of the requests that are being sent to one engine, and so cannot be spooled."""

    def __init__(self, limit: float) -> None:
        self.queued = 0
        self._limit = limit
        self._bytes = 0
        self._turn = asyncio.Lock()
        self._drained = asyncio.Event()

    @property
    def is_full(self) -> bool:
        return self._bytes > self._limit

    async def wait_for_room(self, set_aside: Callable[[], None]) -> None:
        """Calls `set_aside` if the wait is long, so that the waiting request can be spooled.

        Requests leave one at a time, or the first bit of room would bring all of them back into memory.
        """
        timer = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, set_aside)
        self.queued += 1
        try:
            async with self._turn:
                await asyncio.sleep(_GAP_SECONDS)
                while self.is_full:
                    self._drained.clear()
                    await self._drained.wait()
        finally:
            self.queued -= 1
            timer.cancel()

    @contextmanager
    def counting(self, size: int) -> Iterator[None]:
        self._bytes += size
        try:
            yield
        finally:
            self._bytes -= size
            if not self.is_full:
                self._drained.set()
