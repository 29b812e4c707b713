"""Where pixels are worked on: off the event loop, within a bound, and once per distinct content."""

import asyncio
import os
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from cachetools import LRUCache

from proxy.errors import ErrorCode, ProxyError

T = TypeVar("T")
_ENTRY_BYTES = 512  # so that entries without data count too
_MOST_THREADS = 8


class Workshop:
    def __init__(self, cache_bytes: int, pixels: int) -> None:
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        # Two pools, so that reading a header, and refusing on it, never waits behind other clients' photos.
        self._light = ThreadPoolExecutor(threads, "headers")
        self._heavy = ThreadPoolExecutor(threads, "pixels")
        self._cache: LRUCache[Hashable, tuple[Any, int]] = LRUCache(cache_bytes, getsizeof=lambda entry: entry[1])
        self._free = self._pixels = pixels
        self._freed = threading.Condition()

    def close(self) -> None:
        for pool in (self._light, self._heavy):
            pool.shutdown(wait=False, cancel_futures=True)

    async def inspect(self, job: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._light, job)

    async def make(self, key: Hashable, pixels: int, job: Callable[[], T], weigh: Callable[[T], int]) -> T:
        """The result of `job`, which decodes `pixels`. `key` must hold all that the result depends on."""
        if entry := self._cache.get(key):
            return cast(T, entry[0])
        result = await asyncio.get_running_loop().run_in_executor(self._heavy, self._within_bound, pixels, job)
        if (weight := weigh(result) + _ENTRY_BYTES) <= self._cache.maxsize:
            self._cache[key] = (result, weight)
        return result

    def _within_bound(self, pixels: int, job: Callable[[], T]) -> T:
        share = min(pixels, self._pixels)
        with self._freed:
            self._freed.wait_for(lambda: self._free >= share)
            self._free -= share
        try:
            return job()
        except MemoryError:
            raise ProxyError(ErrorCode.OVERLOADED, "There is no memory for this image now. Retry shortly.") from None
        finally:
            with self._freed:
                self._free += share
                self._freed.notify_all()
