"""Batches, sick replicas and long agent runs, at the default settings. Each raises if the proxy misbehaves."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from dataclasses import replace

from benchmarks.harness import Harness
from benchmarks.scenarios import agents, batches, process, replicas, videos
from benchmarks.table import Table

SCENARIOS: dict[str, Callable[[Harness], Awaitable[str]]] = {
    "500 non-streamed calls of 3 MB, each held 35 s": lambda harness: batches.held_calls(harness, 500, 3, 35, 1024),
    "Twelve 10-page PDFs at once": lambda harness: batches.pdfs(harness, 12, 10),
    "Photos beside another key's three long PDFs": lambda harness: batches.photos_beside_documents(harness, 3, 130),
    "One of three replicas answers 500; 8 clients": lambda harness: replicas.one_is_sick(harness, 500, 240, 8),
    "One of three replicas answers 503; 240 clients": lambda harness: replicas.one_is_sick(harness, 503, 240, 240),
    "Ten turns of a conversation, two replicas": lambda harness: replicas.conversation(harness, 10),
    "The engine's port drops connections; 20 clients": lambda harness: replicas.port_drops_connections(harness, 20),
    "The engine freezes": lambda harness: replicas.frozen(harness, 15),
    "The request after an engine's 500": lambda harness: replicas.after_a_crash(harness, 30),
    "An agent with 101 screenshots": lambda harness: agents.screenshots(harness, 1, 101),
    "8 agents with 14 screenshots each": lambda harness: agents.screenshots(harness, 8, 14),
    "8 agents with 20 each, past the cache's size": lambda harness: agents.screenshots(harness, 8, 20),
    "8 agents with 26 each": lambda harness: agents.screenshots(harness, 8, 26),
    "30 image URLs in the history, one hanging": lambda harness: agents.one_url_hangs(harness, 30),
    "A small JPEG beside two 10-minute 4K videos": lambda harness: videos.clients_leave(harness, 10, (3840, 2160)),
    "Nobody reads stdout or stderr; 12,000 requests": lambda harness: process.nobody_reads_stdout(harness, 12_000),
    "SIGTERM with two workers": lambda harness: process.sigterm(harness, 2),
}


async def run(harness: Harness) -> AsyncIterator[Table]:
    rows = []
    for name, scenario in SCENARIOS.items():
        with ExitStack() as stack:
            rows.append([name, await scenario(replace(harness, stack=stack))])
    yield Table("Real load", ["Load", "Outcome"], rows)
