"""What ten times the images, messages or text cost."""

import time
from collections.abc import AsyncIterator
from statistics import median

from benchmarks import pictures
from benchmarks.client import Question, connected, dialogue, user
from benchmarks.harness import Harness
from benchmarks.prose import prose
from benchmarks.server import Server
from benchmarks.table import Table

_ROUNDS = 7
# Otherwise a small request fits into memory that was freed earlier, and seems to take none.
_KEEP_NOTHING = {"MALLOC_MMAP_THRESHOLD_": "16384", "MALLOC_TRIM_THRESHOLD_": "0"}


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


async def run(harness: Harness) -> AsyncIterator[Table]:
    engine, rows = await harness.engine(), list[list[str | float]]()
    for name, make, size, context in _CASES:
        flags = {n: ("--context-length", int(context * n)) for n in (size, 10 * size)}
        proxies = {n: await harness.proxy(engine, *flags[n]) for n in flags}
        rounds = [[await _ms(proxy, make(n)) for n, proxy in proxies.items()] for _ in range(_ROUNDS)]
        few_ms, many_ms = map(median, zip(*rounds, strict=True))
        for proxy in proxies.values():
            proxy.kill()
        few_mib, many_mib = [
            await _mib(await harness.proxy(engine, *flags[n], **_KEEP_NOTHING), make(n)) for n in flags
        ]
        rows.append([name, size, few_ms, many_ms, many_ms / few_ms, few_mib, many_mib, many_mib / few_mib])
    yield Table("Ten times the input", ["", "N", "ms at N", "at 10 N", "Ratio", "MiB at N", "at 10 N", "Ratio"], rows)


async def _mib(proxy: Server, question: Question) -> float:
    await _ms(proxy, _images(1))
    proxy.reset_peak()
    at_rest = proxy.resident_mib()
    await _ms(proxy, question)
    rise = proxy.peak_mib() - at_rest
    proxy.kill()
    return rise


async def _ms(proxy: Server, question: Question) -> float:
    async with connected(proxy) as client:
        started = time.perf_counter()
        await client.ask(question)
        return 1000 * (time.perf_counter() - started)
