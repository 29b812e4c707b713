"""Replicas that are sick or gone, and conversations that should stay on one."""

import asyncio
import json
import signal
import socket
import time

from benchmarks.client import Question, connected, dialogue, require, user
from benchmarks.harness import Harness
from benchmarks.script import MODEL, Script
from benchmarks.server import Server

_CONNECT_TIMEOUT = 5  # the proxy's, in seconds


async def one_is_sick(harness: Harness, status: int, count: int, at_once: int) -> str:
    sick, *others = [await harness.engine() for _ in range(3)]
    proxy = await _proxy_for(harness, [sick, *others])
    await sick.get(f"/sick/{status}")
    questions, slots = (
        [Question.of(user("Hi"), script=Script(hold=0.2)) for _ in range(count)],
        asyncio.Semaphore(at_once),
    )
    async with connected(proxy) as client:

        async def fails(question: Question) -> bool:
            async with slots:
                return not (await client.send(question.body)).is_right_for(question)

        failed = sum(await asyncio.gather(*map(fails, questions)))
    require(await _received(sick) > 0, "no request reached the sick replica")
    require(failed <= 0.02 * count, f"{failed} of {count} failed")
    return f"{failed} of {count} fail"


async def conversation(harness: Harness, turns: int) -> str:
    """The turns alternate between two proxies, which share nothing."""
    engines, script = [await harness.engine() for _ in range(2)], Script()
    proxies = [await _proxy_for(harness, engines), await _proxy_for(harness, engines[::-1])]
    for turn in range(turns):
        async with connected(proxies[turn % 2]) as client:
            await client.ask(Question.of(*dialogue(user(f"Turn {n}") for n in range(turn + 1)), script=script))
    shares = sorted([await _received(engine) for engine in engines])
    require(shares == [0, turns], f"the replicas got {shares}")
    return "All on one replica"


async def port_drops_connections(harness: Harness, clients: int) -> str:
    """A listener whose queue is full answers no attempt to connect, like a host that has vanished."""
    engine = await harness.engine()
    proxy = await harness.proxy(engine)
    engine.kill()
    address = ("127.0.0.1", engine.port)
    harness.stack.enter_context(socket.create_server(address, backlog=0))
    for _ in range(3):
        filler = harness.stack.enter_context(socket.socket())
        filler.setblocking(False)
        filler.connect_ex(address)
    waits = []
    async with connected(proxy) as client:
        for _ in range(2):  # The first wave finds the engine gone, and the second waits for its discovery.
            started = time.monotonic()
            answers = await asyncio.gather(*(client.send(Question.of(user("Hi")).body) for _ in range(clients)))
            waits.append(time.monotonic() - started)
            require({answer.error for answer in answers} == {"engine_unavailable"}, f"got {answers[0]}")
    require(max(waits) < 2 * _CONNECT_TIMEOUT, f"the last client waited {max(waits):.0f} s")
    return f"All get 503 within {max(waits):.1f} s"


async def frozen(harness: Harness, most_seconds: float) -> str:
    engine = await harness.engine()
    proxy = await harness.proxy(engine)
    async with connected(proxy) as client:
        engine.process.send_signal(signal.SIGSTOP)
        started = time.monotonic()
        answer = await client.send(Question.of(user("Hi")).body)
        waited = time.monotonic() - started
    require(answer.error == "engine_timeout" and waited < most_seconds, f"got {answer} after {waited:.1f} s")
    require(await proxy.get("/readyz") is None, "the proxy is still ready")
    return f"Its request ends after {waited:.1f} s, and the proxy is unready"


async def after_a_crash(harness: Harness, count: int) -> str:
    engine = await harness.engine()
    proxy = await harness.proxy(engine)
    async with connected(proxy) as client:
        for _ in range(count):
            crashed = await client.send(Question.of(user("Hi"), script=Script(fault="crash")).body)
            require(crashed.error == "engine_error", f"got {crashed}")
            await client.ask(Question.of(user("Hi")))
    require(await _received(engine) == 3 * count, "a request other than the failed one was tried again")
    require(proxy.log.read_text().count("Template:") == 1, "the engine was discovered again")
    return f"0 of {count} fail, and discovery does not restart"


async def _proxy_for(harness: Harness, engines: list[Server]) -> Server:
    config = harness.config(models={MODEL: {"upstreams": [engine.url for engine in engines]}})
    proxy, deadline = await harness.proxy(engines[0], "--config", config), time.monotonic() + 60
    while proxy.log.read_text().count("Template:") <= len(engines):  # `--upstream` is discovered too.
        require(time.monotonic() < deadline, "not every replica was discovered")
        await asyncio.sleep(0.05)
    return proxy


async def _received(engine: Server) -> int:
    return int(json.loads(await engine.get("/health") or "")["received"])
