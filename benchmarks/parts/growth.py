"""What ten times the images, messages or text cost."""

import time
from collections.abc import AsyncIterator, Callable
from statistics import median

from benchmarks import pictures
from benchmarks.client import Question, connected, dialogue, user
from benchmarks.prose import prose
from benchmarks.rig import Rig
from benchmarks.server import Server
from benchmarks.table import Table

_ROUNDS = 7


def _images(count: int) -> Question:
    return Question.of(user("Compare them.", *(pictures.unseen(pictures.photo((640, 480))) for _ in range(count))))


def _messages(count: int) -> Question:
    return Question.of(*dialogue(user(prose(20, seed)) for seed in range(count // 2)))


def _text(characters: int) -> Question:
    return Question.of(user(prose(characters)))


# N, and the context for each of the N. Text is tokenized only where its length in bytes does not fit.
_CASES = [
    ("Images never seen", _images, 20, 1000),
    ("Messages", _messages, 1000, 100),
    ("Characters of text", _text, 500_000, 2),
    ("Characters of text, tokenized", _text, 100_000, 0.5),
]


async def run(rig: Rig) -> AsyncIterator[Table]:
    engine, rows = await rig.engine(), list[list[str | float]]()
    for name, make, size, context in _CASES:
        costs = []
        for amount in (size, 10 * size):
            # A process for each, so that memory which the last one freed is not there to be reused.
            proxy = await rig.proxy(engine, "--context-length", int(context * amount))
            costs.append(await _cost(proxy, make, amount))
            proxy.kill()
        (few_ms, few_mib), (many_ms, many_mib) = costs
        rows.append([name, size, few_ms, many_ms, many_ms / few_ms, few_mib, many_mib, many_mib / few_mib])
    yield Table("Ten times the input", ["", "N", "ms at N", "at 10 N", "Ratio", "MiB at N", "at 10 N", "Ratio"], rows)


async def _cost(proxy: Server, make: Callable[[int], Question], amount: int) -> tuple[float, float]:
    """The time to the answer, and how far resident memory rises above that at rest."""
    async with connected(proxy) as client:
        await client.ask(_images(1))
        proxy.reset_peak()
        at_rest, times = proxy.resident_mib(), []
        for _ in range(_ROUNDS):
            question, started = make(amount), time.perf_counter()
            await client.ask(question)
            times.append(1000 * (time.perf_counter() - started))
    return median(times), proxy.peak_mib() - at_rest
