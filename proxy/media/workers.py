"""Runs media work off the event loop, shared fairly between clients, and only while somebody waits for its result."""

import asyncio
import logging
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from proxy.core.errors import ErrorCode, ProxyError
from proxy.media import interruption
from proxy.media.cache import Cache
from proxy.media.fair_queue import FairQueue
from proxy.media.pdf import PdfReader

log = logging.getLogger(__name__)
T = TypeVar("T")
Weigh = Callable[[T], int] | None  # It gives the bytes that a result takes in the cache. With None, it is not cached.
_ENTRY_BYTES = 512  # Entries without data must count towards the cache's size too.
_MOST_THREADS = 8
_PDF_THREADS = _VIDEO_THREADS = _DETECTION_THREADS = 2
# The log warns of a small cache again only after this many more results were turned away, and this many seconds.
_THRASHING_RESULTS, _WARNING_SECONDS = 32, 600.0


class _Pool:
    """Threads for one kind of work. Jobs wait for them on the event loop, where waiting can be cancelled."""

    def __init__(self, name: str, threads: int) -> None:
        self.queue = FairQueue(threads)
        self.executor = ThreadPoolExecutor(self.queue.total, name)


@dataclass
class _Job:
    """Work that is queued or running, and how many of its client's requests wait for it."""

    client: Hashable
    key: Hashable  # It holds all that the result depends on.
    work: Callable[[], Any]
    weigh: Weigh[Any]
    pixels: int = 0
    task: asyncio.Task[Any] | None = None
    waiters: int = 0
    has_thread: bool = False
    is_abandoned: threading.Event = field(default_factory=threading.Event)


class MediaWorkers:
    """The thread pools that decode media, with a cache of their results and a limit on the pixels decoded at once."""

    def __init__(self, cache_bytes: int, pixels: int, count_lookup: Callable[[bool], None]) -> None:
        self.threads = min(os.cpu_count() or 1, _MOST_THREADS)
        # The pools are separate, so that a header never waits behind photos, nor a photo behind a PDF or a video.
        self.headers = _Pool("headers", self.threads)
        self.pictures = _Pool("pictures", self.threads)
        self.documents = _Pool("documents", _PDF_THREADS)
        self.videos = _Pool("videos", _VIDEO_THREADS)
        self.detection = _Pool("detection", _DETECTION_THREADS)
        self.cache: Cache[Any] = Cache(cache_bytes)
        self._readers = [PdfReader() for _ in range(self.documents.queue.total)]
        self._idle_readers = [*self._readers]
        self._pixels = FairQueue(pixels)
        # Clients share results but not jobs, since a job waits in the queue of the client that asked for it.
        self._jobs: dict[tuple[Hashable, Hashable], _Job] = {}
        self._count_lookup = count_lookup
        self._next_warning = (_THRASHING_RESULTS, 0.0)

    @contextmanager
    def pdf_reader(self, max_memory_mib: int) -> Iterator[PdfReader]:
        """Lends the reader that was used last, so that no more processes start than are needed at once."""
        reader = self._idle_readers.pop()
        reader.max_memory_mib = max_memory_mib
        try:
            yield reader
        finally:
            self._idle_readers.append(reader)

    def close(self) -> None:
        for job in [*self._jobs.values()]:
            self._abandon(job)
        for pool in (self.headers, self.pictures, self.documents, self.videos, self.detection):
            pool.executor.shutdown(wait=False, cancel_futures=True)
        for reader in self._readers:
            reader.kill()

    async def run(self, pool: _Pool, job: _Job) -> Any:
        """Returns the job's result. A refusal is cached too, since a broken file comes back with every turn."""
        outcome = self.cache.get(job.key)
        self._count_lookup(outcome is not None or (job.client, job.key) in self._jobs)
        if outcome is None:
            job = self._jobs.setdefault((job.client, job.key), job)
            job.task = job.task or asyncio.create_task(self._carry_out(pool, job))
            job.waiters += 1
            try:
                outcome = await asyncio.shield(job.task)
            finally:
                job.waiters -= 1
                if not job.waiters:
                    self._abandon(job)
        if isinstance(outcome, ProxyError):
            raise outcome.copy()
        return outcome

    def _abandon(self, job: _Job) -> None:
        """A job that has a thread keeps its place and its pixels until the thread has really stopped."""
        self._jobs.pop((job.client, job.key), None)
        job.is_abandoned.set()
        assert job.task
        if not job.has_thread:
            job.task.cancel()
        elif not job.task.done():  # Nobody is left to hear of a failure, which asyncio would log as a mistake.
            job.task.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def _carry_out(self, pool: _Pool, job: _Job) -> Any:
        pixels = self._pixels.taking(job.client, job.pixels) if job.pixels else nullcontext()
        async with pool.queue.taking(job.client), pixels:
            job.has_thread = True
            outcome = await asyncio.get_running_loop().run_in_executor(pool.executor, _outcome, job)
        is_error = isinstance(outcome, ProxyError)
        if job.weigh and not (is_error and outcome.is_transient):
            self.cache.put(job.key, outcome, _ENTRY_BYTES + (0 if is_error else job.weigh(outcome)))
            self._warn_of_thrashing()
        return outcome

    def _warn_of_thrashing(self) -> None:
        results, not_before = self._next_warning
        if self.cache.turned_away >= results and time.monotonic() > not_before:
            self._next_warning = (self.cache.turned_away + _THRASHING_RESULTS, time.monotonic() + _WARNING_SECONDS)
            log.warning(
                "The images in use do not fit the cache, so some are rendered on every turn. Raise --cache-mib."
            )


@dataclass(frozen=True)
class ClientWorkers:
    """The workers as one client uses them. A `key` must hold all that the result of `work` depends on.

    Only pictures count towards the limit on pixels. A video or a PDF page can take so long that it would keep pictures
    waiting, and their few threads bound their memory already.
    """

    shared: MediaWorkers
    client: Hashable
    max_pdf_memory_mib: int

    async def run_probe(self, work: Callable[[], T]) -> T:
        """Runs short work that decodes no pixels, such as reading a header. The result is not cached."""
        async with self.shared.headers.queue.taking(self.client):
            return await asyncio.get_running_loop().run_in_executor(self.shared.headers.executor, work)

    async def run_picture(self, key: Hashable, work: Callable[[], T], weigh: Weigh[T], pixels: int = 0) -> T:
        return cast(T, await self.shared.run(self.shared.pictures, _Job(self.client, key, work, weigh, pixels)))

    async def run_video(self, key: Hashable, work: Callable[[], T], weigh: Weigh[T]) -> T:
        return cast(T, await self.shared.run(self.shared.videos, _Job(self.client, key, work, weigh)))

    async def run_detection(self, key: Hashable, work: Callable[[], T], pixels: int) -> T:
        return cast(T, await self.shared.run(self.shared.detection, _Job(self.client, key, work, None, pixels)))

    async def run_pdf(self, key: Hashable, work: Callable[[PdfReader], T], weigh: Weigh[T]) -> T:
        def with_reader() -> T:
            with self.shared.pdf_reader(self.max_pdf_memory_mib) as reader:
                return work(reader)

        job = _Job(self.client, (key, self.max_pdf_memory_mib), with_reader, weigh)
        return cast(T, await self.shared.run(self.shared.documents, job))


def _outcome(job: _Job) -> Any:
    try:
        with interruption.watching(job.is_abandoned):
            return job.work()
    except ProxyError as error:
        return error.copy()  # The traceback would keep the file in memory.
    except (MemoryError, interruption.Abandoned):
        message = "The proxy could not finish this file for now. Retry shortly."
        return ProxyError(ErrorCode.OVERLOADED, message, is_transient=True)
