"""A conversation of 20 images that comes back, against a cold cache and against an untuned allocator."""

from collections.abc import AsyncIterator
from functools import partial
from statistics import median

from benchmarks import pictures
from benchmarks.client import Json, Question, cpu_ms_each, dialogue, user
from benchmarks.harness import ONE_MEGAPIXEL, Harness
from benchmarks.server import Server
from benchmarks.table import Table
from benchmarks.workload import Workload, cpu_table

_ROUNDS = 5


async def run(harness: Harness) -> AsyncIterator[Table]:
    engine = await harness.engine()
    proxy, rows = await harness.proxy(engine, *ONE_MEGAPIXEL), list[list[str | float]]()
    for name, file in [("1920x1080 PNG screenshots", pictures.screenshot()), ("12 MP JPEG photos", pictures.photo())]:
        cold, warm = [], []
        for _ in range(_ROUNDS):
            history = _new_turns(file, 20)
            first, second = (Question.of(*dialogue(history + _new_turns(file, 1))) for _ in range(2))
            cold.append(await cpu_ms_each(proxy, [first]))
            warm.append(await cpu_ms_each(proxy, [second]))
        rows.append([name, len(first.body) / 1e6, median(cold), median(warm), median(cold) / median(warm)])
    yield Table(
        "20 images and a new one", ["Images", "Body, MB", "Cold, CPU ms", "Resent, CPU ms", "Cold / resent"], rows
    )
    yield await _allocator_tuning(harness, engine)


def _new_turns(file: bytes, count: int) -> list[Json]:
    return [user("And now?", pictures.unseen(file)) for _ in range(count)]


async def _allocator_tuning(harness: Harness, engine: Server) -> Table:
    proxies = {
        "Tuned": await harness.proxy(engine, *ONE_MEGAPIXEL),
        "Untuned": await harness.proxy(engine, *ONE_MEGAPIXEL, GLIBC_TUNABLES=""),
    }
    results = []
    for name, file in [("20 screenshots", pictures.screenshot()), ("20 photos", pictures.photo())]:
        question = partial(Question.of, *dialogue(_new_turns(file, 20)))
        for proxy in proxies.values():
            await cpu_ms_each(proxy, [question()])
        results.append(await Workload(name, question, 2, 1, rounds=7).measure(proxies))
    return cpu_table("CPU ms for images that were all seen before", results).with_ratio("Tuned", "Untuned")
