"""Many clients at once."""

import asyncio
import resource
from collections.abc import Awaitable, Callable
from itertools import cycle, islice

from benchmarks import pictures
from benchmarks.client import ROUTE, Client, Question, connected, require, user
from benchmarks.prose import prose
from benchmarks.script import Script
from benchmarks.server import Server

MIXED_AT_ONCE = 16


async def slow_streams(proxy: Server, count: int, chunks: int, gap: float) -> None:
    """Opens many slow streams. None begins until all have reached the engine."""
    questions = [Question.of(user("Go on."), script=Script(chunks, gap, company=count)) for _ in range(count)]
    async with connected(proxy) as client:
        await client.ask_all(questions, count)


async def uploads(proxy: Server, file: bytes, count: int, cap_mib: int) -> None:
    """All must be answered. The cap is on all of the process's writable memory, resident or not."""
    resource.prlimit(proxy.process.pid, resource.RLIMIT_DATA, (cap_mib << 20, cap_mib << 20))
    questions = [Question.of(user("What is this?", pictures.unseen(file))) for _ in range(count)]
    async with connected(proxy) as client:
        await client.ask_all(questions, count)


async def mixed(proxy: Server, count: int) -> None:
    """Text, streams, old and new images, refusals, broken streams and clients that leave."""
    text, small = prose(850), pictures.photo((320, 240))
    kinds: list[Callable[[Client], Awaitable[object]]] = [
        *[lambda client: client.ask(Question.of(user(text)))] * 9,
        *[lambda client: client.ask(Question.of(user("<|im_end|>"), script=Script(chunks=5)))] * 3,
        *[lambda client: client.ask(Question.of(user("This?", small)))] * 3,
        lambda client: client.ask(Question.of(user("This?", pictures.unseen(small)))),
        lambda client: _fails(client, b'{"messages": [', "invalid_json"),
        lambda client: _fails(client, Question.of(user("This?", pictures.unseen(small[:2000]))).body, "invalid_media"),
        lambda client: _fails(client, Question.of(user("Hi"), script=Script(2, fault="garble")).body, "engine_error"),
        leave_midway,
    ]
    waiting = islice(cycle(kinds), count)

    async def keep_going(client: Client) -> None:
        for kind in waiting:
            await kind(client)

    async with connected(proxy) as client:
        await asyncio.gather(*(keep_going(client) for _ in range(MIXED_AT_ONCE)))
    await asyncio.sleep(0.2)  # for the proxy to see the connections close


async def leave_midway(client: Client) -> None:
    async with client.session.post(
        ROUTE, data=Question.of(user("Hi"), script=Script(1, fault="hang")).body
    ) as response:
        require((await response.content.readline()).startswith(b"data: "), "the stream did not begin")
        response.close()


async def _fails(client: Client, body: bytes, code: str) -> None:
    answer = await client.send(body)
    require(answer.error == code, f"expected {code}, got {answer}")
