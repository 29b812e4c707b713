"""Whether streams stutter while other clients upload photos, or send requests that are unusually large."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median, quantiles

from benchmarks import agent, pictures
from benchmarks.client import Answer, Client, Question, connected, require, user
from benchmarks.harness import ONE_MEGAPIXEL, Harness
from benchmarks.prose import prose
from benchmarks.script import Script
from benchmarks.server import Server
from benchmarks.table import Table

_STREAMS, _UPLOADERS, _MOST_UPLOADS = 4, 8, 1000
_ROUNDS = 3
_TARGET_MS = 100


@dataclass(frozen=True)
class LargeRequest:
    """A request that is much work for the proxy, and how to tell that the work was done."""

    name: str
    question: Callable[[], Question]
    is_right: Callable[[Answer, Question], bool] = Answer.is_right_for


def _stops() -> Question:
    return Question.of(user("Go on."), stop=[secrets.token_hex(512) for _ in range(256)])


def _tools() -> Question:
    return Question.of(user("Go on."), tools=[agent.tool(number, parameters=1) for number in range(2000)])


def _text() -> Question:
    return Question.of(user(prose(10_000) * 10_000))


def _points() -> Question:
    return Question.of(user("Find them.", pictures.screenshot()), script=Script(points=6000))


def _overflows(answer: Answer, _: Question) -> bool:
    return answer.error == "context_length_exceeded"


def _is_mapped(answer: Answer, question: Question) -> bool:
    got, written = (re.findall(r"\[\d+, \d+\]", text) for text in (answer.text, question.expected))
    return len(got) == len(written) and all(map(str.__ne__, got, written))


_LARGE = [
    LargeRequest("256 stop strings of 1,024 characters", _stops),
    LargeRequest("2,000 tools", _tools),
    LargeRequest("100 MB of text", _text, _overflows),
    LargeRequest("A reply of 12,000 coordinates", _points, _is_mapped),
]


async def run(harness: Harness) -> AsyncIterator[Table]:
    proxy = await harness.proxy(await harness.engine(), *ONE_MEGAPIXEL)
    yield await _beside_uploads(proxy)

    rows: list[list[str | float]] = []
    for large in _LARGE:
        gap = median([await _longest_gap(proxy, large) for _ in range(_ROUNDS)])
        rows.append([large.name, gap, _TARGET_MS, "yes" if gap < _TARGET_MS else "no"])
    yield Table("The longest gap in another stream, in ms", ["", "Measured", "Target", "Met"], rows)


async def _beside_uploads(proxy: Server) -> Table:
    photo = pictures.photo()
    async with connected(proxy) as client:
        idle = await _gaps(client, _STREAMS, chunks=400)
        streaming = asyncio.ensure_future(_gaps(client, _STREAMS, chunks=400))
        turns = takewhile(lambda _: not streaming.done(), range(_MOST_UPLOADS))
        await client.ask_all((Question.of(user("What is this?", pictures.unseen(photo))) for _ in turns), _UPLOADERS)
        busy = await streaming
    return Table(
        "Gaps between chunks that the engine writes 20 ms apart",
        ["", "Median, ms", "p99, ms", "Longest, ms"],
        [
            [name, median(gaps), quantiles(gaps, n=100)[-1], max(gaps)]
            for name, gaps in [("Idle", idle), (f"{_UPLOADERS} clients uploading new 12 MP photos", busy)]
        ],
    )


async def _longest_gap(proxy: Server, large: LargeRequest) -> float:
    """Short streams overlap, so that one of them is under way for as long as the large request takes."""
    question = large.question()
    async with connected(proxy) as client:
        streams = [asyncio.ensure_future(_gaps(client, 1, chunks=25))]
        await asyncio.sleep(0.2)
        sending = asyncio.ensure_future(client.send(question.body))
        while not sending.done():
            streams.append(asyncio.ensure_future(_gaps(client, 1, chunks=25)))
            await asyncio.wait([sending], timeout=0.2)
        longest = max(map(max, await asyncio.gather(*streams)))
    answer = sending.result()
    require(large.is_right(answer, question), f"{large.name}: {answer.status} {answer.reason} {answer.text[:80]}")
    return longest


async def _gaps(client: Client, streams: int, chunks: int) -> list[float]:
    questions = [Question.of(user("Go on."), script=Script(chunks=chunks, gap=0.02)) for _ in range(streams)]
    answers = await asyncio.gather(*map(client.ask, questions))
    return [1000 * (later - earlier) for answer in answers for earlier, later in pairwise(answer.arrivals)]
