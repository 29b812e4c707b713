"""What the proxy saves on real vLLM. The model is the test bed's: Qwen2.5-VL's processor before tiny random layers."""

import json
import re
from collections.abc import AsyncIterator

from pydantic_core import to_json

from benchmarks import pictures
from benchmarks.client import Answer, Json, connected, dialogue, require, user
from benchmarks.harness import ONE_MEGAPIXEL, Harness
from benchmarks.script import MODEL
from benchmarks.server import ROOT, Server, free_port
from benchmarks.table import Table

_TURNS, _MOST_IMAGES = 32, 8
_SCREEN = (644, 364)


async def run(harness: Harness) -> AsyncIterator[Table]:
    port = free_port()
    command = [
        *(ROOT / "tests" / "real" / "bed" / "run", "vllm", "qwen", port, "--served-model-name", MODEL),
        *("--max-model-len", 20_000, "--max-num-batched-tokens", 20_000, "--enable-prefix-caching"),
        *("--limit-mm-per-prompt", json.dumps({"image": _MOST_IMAGES})),
    ]
    engine = await harness.start("vllm", command, port, "/health")
    proxy = await harness.proxy(engine, *ONE_MEGAPIXEL, "--max-images", _MOST_IMAGES)
    await _ask(proxy, [user("Warm up.", pictures.screenshot(_SCREEN))])
    yield Table(
        f"{_TURNS} turns with a screenshot each, where a prompt may hold {_MOST_IMAGES}",
        ["", "Prompt tokens", "Not from the prefix cache", "Hit rate, %"],
        [
            [f"The client keeps the last {_MOST_IMAGES}", *await _conversation(engine, engine, _MOST_IMAGES, 100)],
            ["The proxy evicts", *await _conversation(proxy, engine, _TURNS, 200)],
        ],
    )
    yield Table(
        "A 12 MP photo on vLLM",
        ["", "Prompt tokens", "Seconds to the first token"],
        [["Through the proxy", *await _photo(proxy)], ["Directly", *await _photo(engine)]],
    )


async def _photo(server: Server) -> tuple[int, float]:
    """Sends the photo only once, since at full size it keeps a CPU busy for a minute."""
    answer = await _ask(server, [user("What is this?", pictures.photo())])
    return answer.usage["prompt_tokens"], answer.arrivals[0]


async def _conversation(server: Server, engine: Server, kept: int, seed: int) -> tuple[int, int, float]:
    before = await _prefix_cache(engine)
    for length in range(1, _TURNS + 1):
        turns = []
        for step in range(length):
            images = [pictures.screenshot(_SCREEN, seed + step)] if step >= length - kept else []
            turns.append(user(f"Step {step}.", *images))
        await _ask(server, dialogue(turns))
    queries, hits = (after - first for after, first in zip(await _prefix_cache(engine), before, strict=True))
    return queries, queries - hits, 100 * hits / queries


async def _prefix_cache(engine: Server) -> list[int]:
    metrics = await engine.get("/metrics") or ""
    return [
        int(sum(map(float, re.findall(rf"^vllm:prefix_cache_{name}_total\S* (\S+)", metrics, re.MULTILINE))))
        for name in ("queries", "hits")
    ]


async def _ask(server: Server, messages: list[Json]) -> Answer:
    streamed = {"stream": True, "stream_options": {"include_usage": True}}
    async with connected(server) as client:
        answer = await client.send(to_json({"model": MODEL, "messages": messages, "max_tokens": 1} | streamed))
    require(answer.complete and answer.usage.get("completion_tokens") == 1, f"vLLM answered {answer}")
    return answer
