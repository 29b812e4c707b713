"""CPU per request, and the cost of starting, beside the peers."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from statistics import median

from benchmarks import peers, pictures
from benchmarks.client import Question, cpu_ms_each, user
from benchmarks.harness import Harness
from benchmarks.prose import prose
from benchmarks.script import Script
from benchmarks.server import Server
from benchmarks.table import Table

_STARTERS: dict[str, Callable[[Harness, Server], Awaitable[Server]]] = {
    "vlm-proxy": Harness.proxy,
    "LiteLLM": peers.litellm,
    "vllm-router": peers.vllm_router,
    "nginx": peers.nginx,
}


@dataclass(frozen=True)
class Workload:
    """One kind of request, and how many of them are sent in each round and at once."""

    name: str
    question: Callable[[], Question]
    count: int  # in each round
    at_once: int
    rounds: int = 5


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
    Workload("1 KB of text, one at a time", _text, 100, 1, rounds=15),
    Workload("1 KB of text, 16 at once", _text, 160, 16, rounds=15),
    Workload("1 MB image seen before, one at a time", _image, 48, 1),
    Workload("1 MB image seen before, 16 at once", _image, 64, 16),
    Workload("1 MB image never seen, 16 at once", _new_image, 48, 16),
    Workload("200 chunks 20 ms apart, 16 at once", _stream, 16, 16),
]


async def run(harness: Harness) -> AsyncIterator[Table]:
    engine, servers = await harness.engine(), dict[str, Server]()
    memory, cpu = list[float](), list[float]()
    for name, start in _STARTERS.items():
        servers[name] = await start(harness, engine)
        await cpu_ms_each(servers[name], [_text()])
        memory.append(servers[name].resident_mib())
        cpu.append(servers[name].cpu_seconds())
    columns = ["", *servers, "LiteLLM / vlm-proxy"]
    yield Table("Up to the first answer", columns, [_row("Resident MiB", memory), _row("CPU seconds", cpu)])

    for server in servers.values():
        await cpu_ms_each(server, [_text(), _image(), Question.of(user("Hi"), script=Script(chunks=5))] * 8, 4)
    rows = [await _measure(workload, list(servers.values())) for workload in _WORKLOADS]
    yield Table("CPU ms per request", [*columns, "In single rounds"], rows)


async def _measure(workload: Workload, servers: list[Server]) -> list[str | float]:
    """The servers take turns, so that a slow spell of the machine falls on them all."""
    rounds = []
    for _ in range(workload.rounds):
        questions = [workload.question() for _ in range(workload.count)]
        rounds.append([await cpu_ms_each(server, questions, workload.at_once) for server in servers])
    medians, ratios = list(map(median, zip(*rounds, strict=True))), list(map(_ratio, rounds))
    return [*_row(workload.name, medians), f"{min(ratios):.1f} to {max(ratios):.1f}"]


def _row(name: str, figures: list[float]) -> list[str | float]:
    return [name, *figures, _ratio(figures)]


def _ratio(figures: list[float]) -> float:
    return figures[1] / figures[0]
