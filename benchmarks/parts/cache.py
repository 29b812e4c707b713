"""A conversation of 20 images that comes back, against a cold cache."""

from collections.abc import AsyncIterator
from statistics import median

from benchmarks import pictures
from benchmarks.client import Json, Question, cpu_ms_each, dialogue, user
from benchmarks.harness import ONE_MEGAPIXEL, Harness
from benchmarks.table import Table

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


def _new_turns(file: bytes, count: int) -> list[Json]:
    return [user("And now?", pictures.unseen(file)) for _ in range(count)]
