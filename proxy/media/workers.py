"""Runs media work off the event loop, within a bound on memory, once for each content, and only while it is wanted."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from proxy.core.errors import ErrorCode, ProxyError
from proxy.media import interruption
from proxy.media.cache import Cache
from proxy.media.pdf import PdfReader
from proxy.media.recent import RecentImages

log = logging.getLogger(__name__)
T = TypeVar("T")
_ENTRY_BYTES = 512  # Entries without data must count towards the cache's size too.
_MOST_THREADS = 8
_PDF_THREADS = _VIDEO_THREADS = 2
_THRASHING_RESULTS, _WARNING_SECONDS = 32, 600.0  # The warning takes this many results and seconds since the last.


class _Pool:
    """Threads for one kind of work. Jobs wait for them on the event loop, where waiting can be cancelled."""

    def __init__(self, name: str, threads: int) -> None:
        self.executor = ThreadPoolExecutor(threads, name)
        self.slots = asyncio.Semaphore(threads)


class _PixelBudget:
    """The pixels that may be decoded at once. Jobs get them in the order in which they ask."""

    def __init__(self, pixels: int) -> None:
        self._free = self._total = pixels
        self._turn = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def taking(self, pixels: int) -> AsyncIterator[None]:
        share = min(pixels, self._total)
        if share:
            async with self._turn:
                while self._free < share:
                    self._freed.clear()
                    await self._freed.wait()
                self._free -= share
        try:
            yield
        finally:
            self._free += share
            self._freed.set()


@dataclass
class _Job:
    """Work that is queued or running, and how many requests wait for it."""

    task: asyncio.Task[Any] = field(init=False)
    waiters: int = 0
    has_thread: bool = False
    is_abandoned: threading.Event = field(default_factory=threading.Event)


class MediaWorkers:
    """The thread pools that decode media, with a cache of their results and a limit on the pixels decoded at once."""

    def __init__(self, cache_bytes: int, pixels: int, count_lookup: Callable[[bool], None]) -> None:
        self.threads = min(os.cpu_count() or 1, _MOST_THREADS)
        # The pools are separate, so that a header never waits behind photos, nor a photo behind a PDF or a video.
        self._headers = ThreadPoolExecutor(self.threads, "headers")
        self._pictures = _Pool("pictures", self.threads)
        self._documents = _Pool("documents", _PDF_THREADS)
        self._videos = _Pool("videos", _VIDEO_THREADS)
        self._readers: dict[int, PdfReader] = {}
        self._pixels = _PixelBudget(pixels)
        self._jobs: dict[Hashable, _Job] = {}
        self.recent = RecentImages(cache_bytes // 4)
        self.cache: Cache[Any] = Cache(cache_bytes * 3 // 4)
        self._count_lookup = count_lookup
        self._next_warning = (_THRASHING_RESULTS, 0.0)

    @property
    def pdf(self) -> PdfReader:
        """The calling thread's reader. Only jobs that are run with `is_pdf` may use it."""
        return self._readers.setdefault(threading.get_ident(), PdfReader())

    def close(self) -> None:
        for key, job in [*self._jobs.items()]:
            self._abandon(key, job)
        for executor in (self._headers, self._pictures.executor, self._documents.executor, self._videos.executor):
            executor.shutdown(wait=False, cancel_futures=True)
        for reader in [*self._readers.values()]:
            reader.close()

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
        return await self._run(
            self._documents if is_pdf else self._pictures, key, pixels, job, weigh if keeps else None
        )

    async def run_video(self, key: Hashable, job: Callable[[], T], weigh: Callable[[T], int]) -> T:
        """As `run_cached`. A video takes none of the pixel budget, since it would keep images waiting for minutes."""
        return await self._run(self._videos, key, 0, job, weigh)

    async def _run(
        self, pool: _Pool, key: Hashable, pixels: int, work: Callable[[], T], weigh: Callable[[T], int] | None
    ) -> T:
        outcome = self.cache.get(key)
        self._count_lookup(outcome is not None or key in self._jobs)
        if outcome is None:
            job = self._jobs.get(key)
            if job is None:
                job = self._jobs[key] = _Job()
                job.task = asyncio.create_task(self._carry_out(job, pool, key, pixels, work, weigh))
            job.waiters += 1
            try:
                outcome = await asyncio.shield(job.task)
            finally:
                job.waiters -= 1
                if not job.waiters:
                    self._abandon(key, job)
        if isinstance(outcome, ProxyError):
            raise ProxyError(outcome.code, outcome.message)
        return cast(T, outcome)

    def _abandon(self, key: Hashable, job: _Job) -> None:
        """A job that has a thread keeps its place and its pixels until the thread has really stopped."""
        if self._jobs.get(key) is job:
            del self._jobs[key]
        job.is_abandoned.set()
        if not job.has_thread:
            job.task.cancel()
        elif not job.task.done():  # Nobody is left to hear of a failure, which asyncio would log as a mistake.
            job.task.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _carry_out(
        self,
        job: _Job,
        pool: _Pool,
        key: Hashable,
        pixels: int,
        work: Callable[[], T],
        weigh: Callable[[T], int] | None,
    ) -> T | ProxyError:
        async with pool.slots, self._pixels.taking(pixels):
            job.has_thread = True
            outcome = await asyncio.get_running_loop().run_in_executor(pool.executor, _outcome, work, job.is_abandoned)
        if weigh and not (isinstance(outcome, ProxyError) and outcome.code is ErrorCode.OVERLOADED):
            self.cache.put(key, outcome, _ENTRY_BYTES + (0 if isinstance(outcome, ProxyError) else weigh(outcome)))
            self._warn_of_thrashing()
        return outcome

    def _warn_of_thrashing(self) -> None:
        results, not_before = self._next_warning
        if self.cache.turned_away >= results and time.monotonic() > not_before:
            self._next_warning = (self.cache.turned_away + _THRASHING_RESULTS, time.monotonic() + _WARNING_SECONDS)
            log.warning(
                "The images in use do not fit the cache, so some are rendered on every turn. Raise --cache-mib."
            )


def _outcome(work: Callable[[], T], is_abandoned: threading.Event) -> T | ProxyError:
    try:
        with interruption.watching(is_abandoned):
            return work()
    except ProxyError as error:
        # The copy has no traceback, which would keep the file in memory.
        return ProxyError(error.code, error.message)
    except (MemoryError, interruption.Abandoned):
        return ProxyError(ErrorCode.OVERLOADED, "The proxy could not finish this file for now. Retry shortly.")
