"""Runs jobs concurrently, and leaves none running once their results are no longer wanted."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from itertools import islice
from typing import Any, Generic, Self, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
_ROUNDS_AHEAD = 4  # Others go on this far past a slow job, which bounds the results that wait for it.


async def in_thread_if(is_long: bool, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Long work would hold up every stream on the event loop. Short work costs less than the trip to a thread."""
    return await asyncio.to_thread(function, *arguments) if is_long else function(*arguments)


async def gather_or_cancel(jobs: Iterable[Callable[[], Coroutine[Any, Any, T]]]) -> list[T]:
    """Raises the first failure as it is, rather than in a group. A single job needs no task."""
    jobs = list(jobs)
    if len(jobs) <= 1:
        return [await job() for job in jobs]
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job()) for job in jobs]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


class InOrder(Generic[T]):
    """Runs jobs a few at a time, and yields their results in order. Its owner must close it."""

    def __init__(self, jobs: Iterable[Callable[[], Awaitable[T]]], at_once: int) -> None:
        self._jobs = iter(jobs)
        self._slots = asyncio.Semaphore(at_once)
        self._most_started = at_once * _ROUNDS_AHEAD
        self._started: deque[asyncio.Task[T]] = deque()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        for job in islice(self._jobs, self._most_started - len(self._started)):
            self._started.append(asyncio.create_task(self._run(job)))
        if not self._started:
            raise StopAsyncIteration
        result = await self._started[0]
        self._started.popleft()
        return result

    async def aclose(self) -> None:
        self._jobs = iter(())
        for task in self._started:
            task.cancel()
        await asyncio.gather(*self._started, return_exceptions=True)

    async def _run(self, job: Callable[[], Awaitable[T]]) -> T:
        async with self._slots:
            return await job()
