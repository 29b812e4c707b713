"""Runs jobs concurrently, and cancels the rest when one fails."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


async def gather_or_cancel(jobs: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    jobs = list(jobs)
    if len(jobs) <= 1:
        return [await job() for job in jobs]
    tasks = [asyncio.ensure_future(job()) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
