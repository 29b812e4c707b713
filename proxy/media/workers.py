"""Runs image work off the event loop, within a bound on memory, and once for each distinct content."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from cachetools import LRUCache

from proxy.core.errors import ErrorCode, ProxyError
from proxy.media.pdf import PdfReader
from proxy.media.recent import RecentImages

T = TypeVar("T")
QUEUE_SECONDS = 30.0
_ENTRY_BYTES = 512  # Entries without data must count towards the cache's size too.
_MOST_THREADS = 8


class MediaWorkers:
    """The thread pools that decode media, with a cache of their results and a limit on the pixels decoded at once."""

    def __init__(self, cache_bytes: int, pixels: int, count_lookup: Callable[[bool], None]) -> None:
        self.threads = min(os.cpu_count() or 1, _MOST_THREADS)
        self.pdf = PdfReader()  # Only jobs that are run with `is_pdf` may use it.
        # The pools are separate, so that reading a header never waits behind photos, nor a photo behind a PDF.
        self._headers = ThreadPoolExecutor(self.threads, "headers")
        self._pictures = ThreadPoolExecutor(self.threads, "pictures")
        self._documents = ThreadPoolExecutor(1, "documents")
        self.recent = RecentImages(cache_bytes // 4)
        self._cache: LRUCache[Hashable, tuple[Any, int]] = LRUCache(
            cache_bytes * 3 // 4, getsizeof=lambda entry: entry[1]
        )
        self._in_flight: dict[Hashable, asyncio.Future[Any]] = {}
        self._count_lookup = count_lookup
        self._free = self._pixels = pixels
        self._freed = threading.Condition()

    def close(self) -> None:
        for pool in (self._headers, self._pictures, self._documents):
            pool.shutdown(wait=False, cancel_futures=True)
        self.pdf.close()

    async def run_probe(self, job: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._headers, job)

    async def run_cached(
        self,
        key: Hashable,
        pixels: int,
        job: Callable[[], T],
        weigh: Callable[[T], int],
        is_pdf: bool = False,
        keeps: bool = True,
    ) -> T:
        """Returns the result of `job`, which decodes `pixels`. `key` must hold all that the result depends on.

        A refusal is remembered too: a broken file in a conversation's history comes back on every turn.
        Without `keeps`, nothing is remembered.
        """
        entry = self._cache.get(key)
        self._count_lookup(entry is not None or key in self._in_flight)
        if entry is None and key not in self._in_flight:
            pool, loop = self._documents if is_pdf else self._pictures, asyncio.get_running_loop()
            self._in_flight[key] = loop.run_in_executor(pool, self._outcome, pixels, job, time.monotonic())
            self._in_flight[key].add_done_callback(lambda done: self._keep(key, done, weigh, keeps))
        outcome = entry[0] if entry else await asyncio.shield(self._in_flight[key])
        if isinstance(outcome, ProxyError):
            raise ProxyError(outcome.code, outcome.message)
        return cast(T, outcome)

    def _keep(self, key: Hashable, done: asyncio.Future[Any], weigh: Callable[[Any], int], keeps: bool) -> None:
        del self._in_flight[key]
        if done.cancelled() or done.exception() or not keeps:
            return
        outcome = done.result()
        failed = isinstance(outcome, ProxyError)
        weight = _ENTRY_BYTES + (0 if failed else weigh(outcome))
        if weight <= self._cache.maxsize and not (failed and outcome.code is ErrorCode.OVERLOADED):
            self._cache[key] = (outcome, weight)

    def _outcome(self, pixels: int, job: Callable[[], T], queued: float) -> T | ProxyError:
        share = min(pixels, self._pixels)
        overloaded = ProxyError(ErrorCode.OVERLOADED, "Too many images are waiting. Retry shortly.")
        with self._freed:
            timeout = queued + QUEUE_SECONDS - time.monotonic()
            if timeout < 0 or not self._freed.wait_for(lambda: self._free >= share, timeout):
                return overloaded
            self._free -= share
        try:
            return job()
        except ProxyError as error:
            # The copy has no traceback, which would keep the file in memory.
            return ProxyError(error.code, error.message)
        except MemoryError:
            return overloaded
        finally:
            with self._freed:
                self._free += share
                self._freed.notify_all()
