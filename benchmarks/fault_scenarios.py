"""Engines and clients that misbehave, and the check that they leave nothing behind in the proxy."""

import asyncio
import json
import signal
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from benchmarks import pictures
from benchmarks.client import ROUTE, Answer, Question, connected, require, user
from benchmarks.harness import Harness
from benchmarks.load import leave_midway
from benchmarks.script import Fault, Script
from benchmarks.server import Server

_TIMEOUT = 30  # seconds
_PADDED = pictures.photo((64, 48)) + bytes(100_000)  # It is large enough to count towards the bytes in flight.


@dataclass
class Scenario:
    """A proxy and its engine, on which faults are tried one after another."""

    harness: Harness
    engine: Server
    proxy: Server
    count: int  # Each fault is tried with this many clients.
    files_at_rest: int

    @classmethod
    async def set_up(
        cls, harness: Harness, count: int, client_timeout: float = 2, engine_timeout: float = 4
    ) -> "Scenario":
        engine = await harness.engine()
        timeouts = ("--client-timeout", client_timeout, "--engine-timeout", engine_timeout)
        proxy = await harness.proxy(engine, "--max-inflight-mib", 4, *timeouts)
        return cls(harness, engine, proxy, count, proxy.open_files())

    async def send(self, script: Script, file: bytes = _PADDED) -> list[Answer]:
        body = Question.of(user("Hi", file), script=script).body
        async with connected(self.proxy) as client:
            return await asyncio.gather(*(client.send(body) for _ in range(self.count)))

    def connect(self, opening: bytes) -> list[socket.socket]:
        """Connects clients that send `opening`, and then stay connected whatever the proxy does."""
        clients = [self.harness.stack.enter_context(socket.socket()) for _ in range(self.count)]
        for client in clients:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.settimeout(_TIMEOUT)
            client.connect(("127.0.0.1", self.proxy.port))
            client.sendall(opening)
        return clients

    async def engine_has(self, requests: int) -> None:
        deadline = time.monotonic() + _TIMEOUT
        while True:
            open_now = json.loads(await self.engine.get("/health") or "")["open_requests"]
            if open_now == requests:
                return
            require(time.monotonic() < deadline, f"the engine has {open_now} requests open, not {requests}")
            await asyncio.sleep(0.02)

    async def require_no_leak(self) -> None:
        """Checks that no request, file or memory is still held, and then stops the proxy."""
        await self.engine_has(0)
        deadline = time.monotonic() + _TIMEOUT
        while (extra := self.proxy.open_files() - self.files_at_rest) > 0:
            require(time.monotonic() < deadline, f"{extra} more files are open than at rest")
            await asyncio.sleep(0.1)
        metrics = await self.proxy.get("/metrics") or ""
        for gauge in ("open_requests", 'held_bytes{place="memory"}', 'held_bytes{place="spool"}'):
            require(f"vlm_proxy_{gauge} 0.0" in metrics, f"{gauge} is not back at zero")
        # A body over the memory limit still passes when it is alone.
        async with connected(self.proxy) as client:
            await client.ask(Question.of(user("Hi", _PADDED + bytes(4 << 20))))
        self.proxy.process.terminate()  # It waits for every request's task.
        await asyncio.to_thread(self.proxy.process.wait, _TIMEOUT)


async def engine_killed(scenario: Scenario) -> str:
    streams = asyncio.ensure_future(scenario.send(Script(chunks=2000, gap=0.01)))
    await scenario.engine_has(scenario.count)
    await asyncio.sleep(0.5)
    scenario.engine.kill()
    during = _ending(await streams, 200, "engine_unavailable")
    meanwhile = _ending(await scenario.send(Script()), 503, "engine_unavailable")
    scenario.engine = await scenario.harness.engine(scenario.engine.port)
    await scenario.proxy.ready("/readyz", _TIMEOUT)
    return f"{during}, then {meanwhile}, then {_ending(await scenario.send(Script()), 200, None)}"


async def engine_frozen(scenario: Scenario) -> str:
    """Freezes the engine so that it does not even read, and sends a body larger than the sockets' buffers."""
    body = Question.of(user("Hi", _PADDED + bytes(12 << 20))).body
    scenario.engine.process.send_signal(signal.SIGSTOP)
    try:
        async with connected(scenario.proxy) as client, asyncio.timeout(_TIMEOUT):
            return _ending([await client.send(body)], 504, "engine_timeout")
    finally:
        scenario.engine.process.send_signal(signal.SIGCONT)


def engine_fault(fault: Fault, chunks: int, status: int, code: str) -> Callable[[Scenario], Awaitable[str]]:
    async def run(scenario: Scenario) -> str:
        return _ending(await scenario.send(Script(chunks, fault=fault)), status, code)

    return run


async def client_trickles_body(scenario: Scenario) -> str:
    clients = scenario.connect(_head(1 << 20) + bytes(100_000))
    statuses: dict[socket.socket, bytes] = {}
    for client in clients:
        client.setblocking(False)
    for _ in range(10 * _TIMEOUT):
        for client in set(clients) - statuses.keys():
            with suppress(BlockingIOError):
                client.send(b" ")
                statuses[client] = client.recv(12)
        if len(statuses) == len(clients):
            break
        await asyncio.sleep(0.1)
    require([*statuses.values()] == [b"HTTP/1.1 408"] * len(clients), f"got {set(statuses.values())}")
    return "408"


async def client_stalls_in_headers(scenario: Scenario) -> str:
    for client in scenario.connect(_head(2)[:-10]):
        require(await asyncio.to_thread(client.recv, 1) == b"", "half a request was answered")
    return "disconnected"


async def client_stops_reading(scenario: Scenario) -> str:
    # The chunks must not be a loop, or the proxy would cut the reply for that.
    body = Question.of(user("Hi"), script=Script(chunks=10_000, padding=2000, fault="hang")).body
    logged = scenario.proxy.log.read_text().count("client_timeout")
    scenario.connect(_head(len(body)) + body)
    deadline = time.monotonic() + _TIMEOUT
    while scenario.proxy.log.read_text().count("client_timeout") < logged + scenario.count:
        require(time.monotonic() < deadline, "the proxy logged no timeout")
        await asyncio.sleep(0.05)
    await scenario.engine_has(0)
    return "disconnected, and the engine's request closed"


async def client_vanishes(scenario: Scenario) -> str:
    for socket_ in scenario.connect(_head(1 << 20) + bytes(100_000)):
        socket_.close()
    async with connected(scenario.proxy) as client:
        await asyncio.gather(*(leave_midway(client) for _ in range(scenario.count)))
    await scenario.engine_has(0)
    return "the engine's request closed"


_FAULTS = {
    "The engine is killed mid-stream, and restarted": engine_killed,
    "The engine is frozen during an upload (one client)": engine_frozen,
    "The engine hangs before its answer": engine_fault("hang", 0, 504, "engine_timeout"),
    "The engine hangs mid-stream": engine_fault("hang", 3, 200, "engine_timeout"),
    "The engine sends a broken event": engine_fault("garble", 3, 200, "engine_error"),
    "The engine's stream ends early": engine_fault("truncate", 3, 200, "engine_error"),
    "The client trickles its body": client_trickles_body,
    "The client stalls in its headers": client_stalls_in_headers,
    "The client stops reading": client_stops_reading,
    "The client vanishes, uploading or mid-stream": client_vanishes,
}


async def all_of(harness: Harness, count: int) -> dict[str, str]:
    """Tries every fault on one proxy, and returns how each ended."""
    scenario = await Scenario.set_up(harness, count)
    endings = {name: await fault(scenario) for name, fault in _FAULTS.items()}
    await scenario.require_no_leak()
    return endings


def _ending(answers: list[Answer], status: int, code: str | None) -> str:
    for answer in answers:
        require((answer.status, answer.error, answer.complete) == (status, code, True), f"got {answer}")
    if not code:
        return str(status)
    return f"error event `{code}`" if status == 200 else f"{status} `{code}`"


def _head(length: int) -> bytes:
    return f"POST {ROUTE} HTTP/1.1\r\nhost: proxy\r\ncontent-length: {length}\r\n\r\n".encode()
