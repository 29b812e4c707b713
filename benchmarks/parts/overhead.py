"""CPU per request, and the cost of starting, beside the peers."""

from collections.abc import AsyncIterator, Awaitable, Callable

from benchmarks import agent, peers, pictures
from benchmarks.client import Question, cpu_ms_each, user
from benchmarks.harness import Harness
from benchmarks.prose import prose
from benchmarks.script import Script
from benchmarks.server import Server
from benchmarks.table import Table
from benchmarks.workload import PROXY, Target, Workload, cpu_table, target_table

_STARTERS: dict[str, Callable[[Harness, Server], Awaitable[Server | None]]] = {
    PROXY: Harness.proxy,
    "LiteLLM": peers.litellm,
    "vllm-router": peers.vllm_router,
    "nginx": peers.nginx,
}


def _text() -> Question:
    return Question.of(user(prose(850)))


def _image() -> Question:
    return Question.of(user("What is this?", pictures.megabyte_photo()))


def _new_image() -> Question:
    return Question.of(user("What is this?", pictures.unseen(pictures.megabyte_photo())))


def _stream() -> Question:
    # The quoted token is escaped, which turns on the filter that restores it, beside those for stops and loops.
    return Question.of(user("What does <|im_start|> mean?"), script=Script(chunks=200, gap=0.02))


_WORKLOADS = [
    Workload("1 KB of text, one at a time", _text, 100, 1, rounds=15, target=Target("LiteLLM", 1 / 16)),
    Workload("1 KB of text, 16 at once", _text, 160, 16, rounds=15),
    Workload("30 tools and 60 messages, one at a time", agent.coding_turn, 40, 1),
    Workload("1 MB image seen before, one at a time", _image, 48, 1),
    Workload("1 MB image seen before, 16 at once", _image, 64, 16),
    Workload("1 MB image never seen, 16 at once", _new_image, 48, 16, target=Target("LiteLLM", 1 / 3)),
    Workload("200 chunks 20 ms apart, 16 at once", _stream, 16, 16, target=Target("vllm-router", 2)),
]


async def run(harness: Harness) -> AsyncIterator[Table]:
    engine, servers = await harness.engine(), dict[str, Server]()
    memory, cpu = list[float](), list[float]()
    for name, start in _STARTERS.items():
        server = await start(harness, engine)
        if server:
            servers[name] = server
            await cpu_ms_each(server, [_text()])
            memory.append(server.resident_mib())
            cpu.append(server.cpu_seconds())
    starting = Table("Up to the first answer", ["", *servers], [("Resident MiB", *memory), ("CPU seconds", *cpu)])
    yield starting.with_ratio("LiteLLM", PROXY)

    for server in servers.values():
        await cpu_ms_each(server, [_text(), _image(), Question.of(user("Hi"), script=Script(chunks=5))] * 8, 4)
    results = [await workload.measure(servers) for workload in _WORKLOADS]
    yield cpu_table("CPU ms per request", results).with_ratio("LiteLLM", PROXY)
    yield target_table(results)
