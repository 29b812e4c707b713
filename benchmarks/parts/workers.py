"""Throughput with one worker and with two. The client and the engine run on the same cores."""

import time
from collections.abc import AsyncIterator
from statistics import median

from benchmarks import pictures
from benchmarks.client import Question, cpu_ms_each, user
from benchmarks.harness import ONE_MEGAPIXEL, Harness
from benchmarks.prose import prose
from benchmarks.server import Server
from benchmarks.table import Table

_ROUNDS = 3


async def run(harness: Harness) -> AsyncIterator[Table]:
    engine, rows = await harness.engine(), list[list[str | float]]()
    proxies = [await harness.proxy(engine, *ONE_MEGAPIXEL, "--workers", count) for count in (1, 2)]
    for proxy in proxies:
        await _per_second(proxy, _texts(), 64)
    for name, make, at_once in [("1 KB of text", _texts, 64), ("12 MP photos never seen", _photos, 8)]:
        rounds = [[await _per_second(proxy, make(), at_once) for proxy in proxies] for _ in range(_ROUNDS)]
        one, two = map(median, zip(*rounds, strict=True))
        rows.append([f"{name}, {at_once} at once", one, two, two / one])
    yield Table("Requests a second", ["", "One worker", "Two workers", "Ratio"], rows)


def _texts() -> list[Question]:
    return [Question.of(user(prose(850))) for _ in range(1000)]


def _photos() -> list[Question]:
    return [Question.of(user("What is this?", pictures.unseen(pictures.photo()))) for _ in range(24)]


async def _per_second(proxy: Server, questions: list[Question], at_once: int) -> float:
    started = time.perf_counter()
    await cpu_ms_each(proxy, questions, at_once)
    return len(questions) / (time.perf_counter() - started)
