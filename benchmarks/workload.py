"""Measures the CPU that several servers spend on one kind of request, and holds it against a target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median

from benchmarks.client import Question, cpu_ms_each
from benchmarks.server import Server
from benchmarks.table import Table

PROXY = "vlm-proxy"


@dataclass(frozen=True)
class Target:
    """The proxy is to take at most this share of another server's CPU."""

    rival: str
    share: float


@dataclass(frozen=True)
class Workload:
    """One kind of request, and how many of them are sent in each round and at once."""

    name: str
    question: Callable[[], Question]
    count: int  # in each round
    at_once: int
    rounds: int = 5
    target: Target | None = None

    async def measure(self, servers: Mapping[str, Server]) -> "Result":
        """The servers take turns, so that a slow spell of the machine falls on them all."""
        cpu_ms: dict[str, list[float]] = {name: [] for name in servers}
        for _ in range(self.rounds):
            questions = [self.question() for _ in range(self.count)]
            for name, server in servers.items():
                cpu_ms[name].append(await cpu_ms_each(server, questions, self.at_once))
        return Result(self, cpu_ms)


@dataclass(frozen=True)
class Result:
    """The CPU milliseconds per request of each server, in each round."""

    workload: Workload
    cpu_ms: Mapping[str, list[float]]

    def share_of(self, rival: str) -> float:
        return median(self.cpu_ms[PROXY]) / median(self.cpu_ms[rival])

    def shares_by_round(self, rival: str) -> list[float]:
        return [ours / theirs for ours, theirs in zip(self.cpu_ms[PROXY], self.cpu_ms[rival], strict=True)]


def cpu_table(title: str, results: list[Result]) -> Table:
    rows: list[list[str | float]] = [[each.workload.name, *map(median, each.cpu_ms.values())] for each in results]
    return Table(title, ["", *results[0].cpu_ms], rows)


def target_table(results: list[Result]) -> Table:
    rows = []
    for result in results:
        target = result.workload.target
        if target is None:
            continue
        outcome = ["", "", "skipped"]
        if target.rival in result.cpu_ms:
            share, rounds = result.share_of(target.rival), result.shares_by_round(target.rival)
            spread = f"{_ratio(min(rounds), target)} to {_ratio(max(rounds), target)}"
            outcome = [_ratio(share, target), spread, "yes" if share <= target.share else "no"]
        rows.append([result.workload.name, target.rival, _ratio(target.share, target), *outcome])
    return Table("The proxy's CPU as a ratio", ["", "Against", "Target", "Measured", "In single rounds", "Met"], rows)


def _ratio(share: float, target: Target) -> str:
    """Beside a small target, a share reads better as a fraction, such as 1/16."""
    return f"1/{1 / share:.1f}" if target.share < 0.5 else f"{share:.2f}"
