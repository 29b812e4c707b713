"""How well granite-docling reads pages: directly, through docling's pipeline, and through the proxy.

It runs on real vLLM with its real weights. At 2,048 pixels it is at its default, and at 1,024 it is a weak reader whose
mistakes put the verdicts to the test. $QUALITY_ANSWERS may name a folder that keeps its answers for the next run.
"""

import asyncio
import json
import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

from benchmarks.client import ROUTE, Json, require, user
from benchmarks.harness import Harness
from benchmarks.samples import Sample, samples
from benchmarks.script import MODEL
from benchmarks.server import ROOT, Server, free_port
from benchmarks.table import Table
from proxy.checking import comparison
from proxy.core.conversation import Message, Visual, parts_of
from proxy.core.inline_files import InlineFile
from proxy.media.evidence import is_enough
from proxy.media.services import MediaServices
from proxy.settings.schema import SanitizerSettings

_PROMPT = "Convert this page to docling."
_DEFAULT_SIDE, _WEAK_SIDE = 2048, 1024
_ENGINE_FLAGS = (
    *("--max-model-len", 8192, "--max-num-seqs", 14, "--max-num-batched-tokens", 1200, "--block-size", 512),
    *("--kv-cache-memory-bytes", 1_600_000_000, "--mm-processor-cache-gb", 0),
)
_TARGET, _BAD, _GOOD, _TOLERANCE = 95, 90, 98, 1  # per cent of the words


@dataclass(frozen=True)
class Result:
    """The recall and the precision of each way of reading one page."""

    sample: Sample
    direct: tuple[float, float]
    docling: tuple[float, float] | None
    proxied: tuple[float, float]
    entry: Json

    def row(self) -> list[str | float]:
        scores = (self.direct, self.docling, self.proxied)
        cells = [f"{score[0]:.0f}, {score[1]:.0f}" if score else "" for score in scores]
        return [self.sample.name, *cells, self.entry["verdict"], self.entry["attempts"]]


async def run(harness: Harness) -> AsyncIterator[Table]:
    yield await cost_of_checks()
    misses = []
    for side in (_DEFAULT_SIDE, _WEAK_SIDE):
        size = json.dumps({"size": {"longest_edge": side}})
        engine = await harness.real_engine("docling", *_ENGINE_FLAGS, "--mm-processor-kwargs", size)
        port, folder = free_port(), Path(os.environ.get("QUALITY_ANSWERS", harness.folder)) / str(side)
        command = [sys.executable, "-m", "benchmarks.recorder", port, engine.url, folder]
        recorder = await harness.start("recorder", command, port, "/health")
        proxy = await harness.proxy(recorder, "--processor-kwargs", size)
        results = await asyncio.gather(*(read(harness, each, recorder, proxy, side) for each in samples()))
        engine.kill()
        yield Table(
            f"Recall and precision of words at {side:,} pixels, in per cent",
            ["Page", "Directly", "docling", "Through the proxy", "Verdict", "Calls"],
            [result.row() for result in results],
        )
        misses += [f"At {side}, {miss}" for miss in _misses(results, side)]
    require(not misses, "\n".join(misses))


async def read(harness: Harness, sample: Sample, engine: Server, proxy: Server, side: int) -> Result:
    (direct, _), (proxied, reply) = await asyncio.gather(
        _ask(engine, sample, sample.image), _ask(proxy, sample, sample.file)
    )
    docling = await _with_docling(harness, engine, sample) if side == _DEFAULT_SIDE else None
    return Result(sample, direct, docling, proxied, reply["vlm_proxy"]["pages"][0])


async def cost_of_checks() -> Table:
    """The evidence is gathered as the proxy does it, and then compared with the page's true text."""
    rows: list[list[str | float]] = []
    async with aclosing(MediaServices(cache_mib=0, max_inflight_megapixels=50)) as services:
        media, pages = services.for_request(SanitizerSettings()), list(samples())
        for sample in [pages[0], *pages]:  # The first time loads the detector.
            part = Visual(sample.name, (InlineFile(None, sample.file),))
            (visual,) = parts_of(await media.load([Message("", "user", (part,))], []), Visual)
            started = _cpu_seconds()
            evidence = await media.pages.evidence(visual.frames[0])
            comparison.compare(sample.text, evidence, is_complete=True)
            milliseconds, page = 1000 * (_cpu_seconds() - started), visual.frames[0]
            is_by_text = page.is_pdf_page and is_enough(await media.text_layer(page))
            rows.append([sample.name, "text layer" if is_by_text else "detector", milliseconds])
    return Table("CPU time of one check, in ms", ["Page", "Evidence", "Time"], rows[1:])


def _cpu_seconds() -> float:
    """It includes the process that reads PDFs."""
    children = (time.clock_gettime(~child.pid << 3 | 2) for child in psutil.Process().children())  # as in server.py
    return time.process_time() + sum(children)


async def _ask(server: Server, sample: Sample, file: bytes) -> tuple[tuple[float, float], Json]:
    fields = {"max_tokens": sample.max_tokens, "temperature": 0, "skip_special_tokens": False}
    body = {"model": MODEL, "messages": [user(_PROMPT, file)], **fields}
    async with aiohttp.request("POST", server.url + ROUTE, json=body, timeout=aiohttp.ClientTimeout()) as response:
        require(response.ok, f"{sample.name}: {await response.text()}")
        reply = await response.json()
    return sample.score(reply["choices"][0]["message"]["content"]), reply


async def _with_docling(harness: Harness, engine: Server, sample: Sample) -> tuple[float, float]:
    kind = "pdf" if sample.file.startswith(b"%PDF") else "png" if sample.file.startswith(b"\x89PNG") else "jpg"
    file = harness.folder / f"page-{id(sample)}.{kind}"
    file.write_bytes(sample.file)
    python = Path(os.environ["BENCHMARK_PEERS"]) / "docling-slim" / "bin" / "python"
    arguments = ("-P", ROOT / "benchmarks" / "docling_client.py", engine.url + ROUTE, MODEL, sample.max_tokens, file)
    process = await asyncio.create_subprocess_exec(python, *map(str, arguments), stdout=asyncio.subprocess.PIPE)
    text, _ = await process.communicate()
    require(process.returncode == 0, f"docling failed on {sample.name}")
    return sample.score(text.decode())


def _misses(results: list[Result], side: int) -> list[str]:
    misses = []
    for result in results:
        name, worst = result.sample.name, min(result.proxied)
        if worst < min(result.direct) - _TOLERANCE:
            misses.append(f"{name} is worse than directly")
        if side == _DEFAULT_SIDE and worst < _TARGET:
            misses.append(f"{name} is under {_TARGET}%")
        if worst < _BAD and result.entry["verdict"] == "agrees":
            misses.append(f"{name} is under {_BAD}%, and yet agrees")
    good = [result.entry["verdict"] for result in results if min(result.proxied) > _GOOD and result.sample.text]
    if good.count("agrees") < 0.9 * len(good):
        misses.append(f"only {good.count('agrees')} of {len(good)} pages over {_GOOD}% agree")
    return misses
