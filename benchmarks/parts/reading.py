"""`vlm-proxy read` beside a plain client that sends ready images to the engine, and its memory over many files.

Run as a module, this is the mock engine with a time for each page: `PORT MODEL_FOLDER SECONDS TEXT`.
"""

import asyncio
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pypdfium2
from aiohttp import web
from pydantic_core import from_json, to_json

from benchmarks import printed
from benchmarks.client import ROUTE, Question, connected, require, user
from benchmarks.engine import Engine
from benchmarks.harness import Harness
from benchmarks.script import MODEL
from benchmarks.server import ROOT, Server, free_port
from benchmarks.table import Table
from proxy.core.memory import MIB
from proxy.reply import events

_BATCH, _SECONDS_A_PAGE = 8, 8  # The engine writes 8 pages at once, each of about 500 tokens at 60 a second.
_AT_ONCE = 16  # Both clients keep this many pages under way, which is the default of `read`.
_FILES, _PAGES_A_FILE = 16, 6
_FEW, _MANY = 100, 1000
_LEAST_SPEED, _MOST_GROWTH = 0.9, 1.1


@dataclass(frozen=True)
class Run:
    """What one `read` took from its start to its exit, with its process for PDFs."""

    seconds: float
    cpu_seconds: float
    peak_mib: float


async def run(harness: Harness) -> AsyncIterator[Table]:
    speed, memory = await _speed(harness), await _memory(harness)
    yield speed
    yield memory
    require(all(float(row[-1]) >= _LEAST_SPEED for row in speed.rows), "read was over 10% slower than a plain client")
    require(float(memory.rows[1][-1]) <= _MOST_GROWTH, f"{_MANY} files took over 10% more memory than {_FEW}")


async def _speed(harness: Harness) -> Table:
    page, count = printed.page(0, 40, 11), _FILES * _PAGES_A_FILE
    engine, proxy = await _servers(harness, _SECONDS_A_PAGE, page.text)
    question = Question(to_json({"model": MODEL, "messages": [user("Transcribe this page.", page.file())]}), page.text)
    async with connected(engine) as client:
        started = time.monotonic()
        await client.ask_all([question] * count, _AT_ONCE)
        plain = 60 * count / (time.monotonic() - started)

    rows: list[list[str | float]] = []
    for kind, files in (("Real text", _typeset_files(page.text, _FILES, _PAGES_A_FILE)), ("Scans", _scans(page))):
        before = proxy.cpu_seconds()
        took = await asyncio.to_thread(_read, harness, proxy, files, count)
        cpu_ms = [1000 * seconds / count for seconds in (took.cpu_seconds, proxy.cpu_seconds() - before)]
        rows.append([kind, *cpu_ms, plain, 60 * count / took.seconds])
    proxy.kill()
    title = f"Pages a minute: {count} pages, on an engine that takes {_SECONDS_A_PAGE} s for each of {_BATCH} at once"
    columns = ["PDFs", "CPU ms a page in read", "CPU ms a page in the proxy", "Plain client", "read"]
    return Table(title, columns, rows).with_ratio("read", "Plain client")


async def _memory(harness: Harness) -> Table:
    text = printed.page(0, 5, 11).text
    _, proxy = await _servers(harness, 0, text)
    peaks = {}
    for count in (_FEW, _MANY):
        files = _typeset_files(text, count, 1)
        peaks[count] = (await asyncio.to_thread(_read, harness, proxy, files, count)).peak_mib
    rows: list[list[str | float]] = [[count, peak, peak / peaks[_FEW]] for count, peak in peaks.items()]
    return Table("The memory of read", ["Files", "Peak, MiB", "Ratio"], rows)


async def _servers(harness: Harness, seconds: float, text: str) -> tuple[Server, Server]:
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.parts.reading", port, harness.model, seconds, text]
    engine = await harness.start("engine", command, port, "/health")
    return engine, await harness.proxy(engine)


def _read(harness: Harness, proxy: Server, files: Iterable[bytes], pages: int) -> Run:
    folder = Path(tempfile.mkdtemp(dir=harness.folder))
    for number, data in enumerate(files):
        (folder / f"{number}.pdf").write_bytes(data)
    command = [sys.executable, "-m", "proxy", "read", str(folder), "--out", str(folder / "out"), "--url", proxy.url]
    started, cpu_before, peak = time.monotonic(), sum(os.times()[2:4]), 0
    with (
        (folder / "log").open("w") as log,
        psutil.Popen(command, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT) as read,
    ):
        while read.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (read, *read.children())))
            time.sleep(0.1)
    took = Run(time.monotonic() - started, sum(os.times()[2:4]) - cpu_before, peak / MIB)
    require(read.returncode == 0, (folder / "log").read_text()[-2000:])
    records = map(json.loads, (folder / "out" / "pages.jsonl").read_text().splitlines())
    outcomes = [(record["verdict"], record["attempts"]) for record in records]
    require(outcomes == [("agrees", 1)] * pages, f"not every page agreed at once: {set(outcomes)}")
    return took


def _typeset_files(text: str, files: int, pages: int) -> Iterable[bytes]:
    """No two pages have the same margin, so that no cache helps."""
    lines = text.splitlines()
    shown, height = " ".join(f"({line}) Tj T*" for line in lines), 16 * len(lines) + 80
    for file in range(files):
        with pypdfium2.PdfDocument.new() as document:
            for page in range(file * pages, (file + 1) * pages):
                content = f"BT /F 11 Tf 16 TL {40 + page / 20} {height - 40} Td {shown} ET"
                font = "<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
                objects = [
                    "<</Type/Catalog/Pages 2 0 R>>",
                    "<</Type/Pages/Kids[3 0 R]/Count 1>>",
                    f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 {height}]/Resources{font}/Contents 4 0 R>>",
                    f"<</Length {len(content)}>>stream\n{content}\nendstream",
                ]
                body = "".join(f"{number} 0 obj\n{value}\nendobj\n" for number, value in enumerate(objects, 1))
                with pypdfium2.PdfDocument(f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF\n".encode()) as single:
                    document.import_pages(single)
            document.save(out := io.BytesIO())
        yield out.getvalue()


def _scans(page: printed.Printed) -> Iterable[bytes]:
    for file in range(_FILES):
        shifts = ((file, index) for index in range(_PAGES_A_FILE))
        images = (page.image.rotate(0, translate=shift, fillcolor="white") for shift in shifts)
        yield printed.scan([printed.Printed(image, page.text) for image in images])


def _serve(port: str, folder: str, seconds: str, text: str) -> None:
    batch = asyncio.Semaphore(_BATCH)

    async def chat(request: web.Request) -> web.Response:
        is_stream = from_json(await request.content.read()).get("stream")
        async with batch:
            await asyncio.sleep(float(seconds))
        choice = {"index": 0, "delta" if is_stream else "message": {"content": text}, "finish_reason": "stop"}
        reply = {"id": "chatcmpl-benchmark", "model": MODEL, "choices": [choice]}
        if not is_stream:
            return web.json_response(reply)
        return web.Response(body=events.encode(reply) + events.encode(events.DONE), content_type="text/event-stream")

    app = web.Application()
    app.add_routes([web.post(ROUTE, chat), web.route("*", "/{path:.*}", Engine(folder).describe)])
    web.run_app(app, host="127.0.0.1", port=int(port))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
