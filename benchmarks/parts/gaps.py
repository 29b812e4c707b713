"""Whether streams stutter while other clients upload photos."""

import asyncio
from collections.abc import AsyncIterator
from itertools import pairwise, takewhile
from statistics import median, quantiles

from benchmarks import pictures
from benchmarks.client import Client, Question, connected, user
from benchmarks.harness import ONE_MEGAPIXEL, Harness
from benchmarks.script import Script
from benchmarks.table import Table

_STREAMS, _UPLOADERS, _MOST_UPLOADS = 4, 8, 1000


async def run(harness: Harness) -> AsyncIterator[Table]:
    proxy, photo = await harness.proxy(await harness.engine(), *ONE_MEGAPIXEL), pictures.photo()
    async with connected(proxy) as client:
        idle = await _gaps(client)
        streaming = asyncio.ensure_future(_gaps(client))
        turns = takewhile(lambda _: not streaming.done(), range(_MOST_UPLOADS))
        await client.ask_all((Question.of(user("What is this?", pictures.unseen(photo))) for _ in turns), _UPLOADERS)
        busy = await streaming
    yield Table(
        "Gaps between chunks that the engine writes 20 ms apart",
        ["", "Median, ms", "p99, ms", "Longest, ms"],
        [
            [name, median(gaps), quantiles(gaps, n=100)[-1], max(gaps)]
            for name, gaps in [("Idle", idle), (f"{_UPLOADERS} clients uploading new 12 MP photos", busy)]
        ],
    )


async def _gaps(client: Client) -> list[float]:
    questions = [Question.of(user("Go on."), script=Script(chunks=400, gap=0.02)) for _ in range(_STREAMS)]
    answers = await asyncio.gather(*map(client.ask, questions))
    return [1000 * (later - earlier) for answer in answers for earlier, later in pairwise(answer.arrivals)]
