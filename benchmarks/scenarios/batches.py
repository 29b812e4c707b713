"""More work at once than the proxy's memory or its workers can take."""

import asyncio
import io
import time

import pybase64
from PIL import Image

from benchmarks import pictures
from benchmarks.client import Question, connected, require, user
from benchmarks.harness import Harness
from benchmarks.script import MODEL, Script


async def held_calls(harness: Harness, count: int, megabytes: float, hold: float, cap_mib: int) -> str:
    """Non-streamed calls that the engine holds until all have arrived, beside screenshots for another model."""
    busy, idle = await harness.engine(), await harness.engine()
    proxy = await harness.proxy(
        busy, "--config", harness.config(models={"other": {"upstreams": [idle.url], "engine_model": MODEL}})
    )
    scan = pictures.photo((1240, 1754))
    scan += bytes(max(0, int(megabytes * 1e6) - len(scan)))
    page, waits = Question.of(user("Read this.", scan), script=Script(hold=hold, company=count)), []
    async with connected(proxy) as client:
        batch = asyncio.ensure_future(client.ask_all([page] * count, count))
        while not batch.done():
            started = time.monotonic()
            await client.ask(Question.of(user("Where?", pictures.unseen(pictures.screenshot())), model="other"))
            waits.append(time.monotonic() - started)
            await asyncio.wait([batch], timeout=0.5)
        await batch
    require(proxy.peak_mib() < cap_mib, f"the proxy took {proxy.peak_mib():.0f} MiB")
    return (
        f"All answered, at a peak of {proxy.peak_mib():.0f} MiB. "
        f"So are the bystander's {len(waits)} screenshots, the slowest in {max(waits):.1f} s"
    )


async def pdfs(harness: Harness, count: int, pages: int) -> str:
    proxy = await harness.proxy(await harness.engine())
    sheet, out = Image.open(io.BytesIO(pictures.photo((1240, 1754)))), io.BytesIO()
    sheet.save(out, "PDF", resolution=150, save_all=True, append_images=[sheet] * (pages - 1))
    questions = []
    for _ in range(count):
        url = "data:application/pdf;base64," + pybase64.b64encode_as_string(pictures.unseen(out.getvalue()))
        message, script = {"role": "user", "content": [{"type": "file", "file": {"file_data": url}}]}, Script()
        questions.append(Question(Question.of(message, script=script).body, script.pieces(2, pages)[0]))
    started = time.monotonic()
    async with connected(proxy) as client:
        await client.ask_all(questions, count)
    return f"All answered, in {time.monotonic() - started:.1f} s"
