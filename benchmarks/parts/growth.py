"""What ten times the images, messages or text cost."""

import time
from collections.abc import AsyncIterator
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
        # A process for each size, so that memory which one has freed is not there for the other to reuse.
        proxies = {n: await rig.proxy(engine, "--context-length", int(context * n)) for n in (size, 10 * size)}
        at_rest = {proxy: await _resting_mib(proxy) for proxy in proxies.values()}
        rounds = [[await _ms(proxy, make(n)) for n, proxy in proxies.items()] for _ in range(_ROUNDS)]
        few_ms, many_ms = map(median, zip(*rounds, strict=True))
        few_mib, many_mib = (proxy.peak_mib() - before for proxy, before in at_rest.items())
        rows.append([name, size, few_ms, many_ms, many_ms / few_ms, few_mib, many_mib, many_mib / few_mib])
        for proxy in proxies.values():
            proxy.kill()
    yield Table("Ten times the input", ["", "N", "ms at N", "at 10 N", "Ratio", "MiB at N", "at 10 N", "Ratio"], rows)


async def _resting_mib(proxy: Server) -> float:
    await _ms(proxy, _images(1))
    proxy.reset_peak()
    return proxy.resident_mib()


async def _ms(proxy: Server, question: Question) -> float:
    async with connected(proxy) as client:
        started = time.perf_counter()
        await client.ask(question)
        return 1000 * (time.perf_counter() - started)
