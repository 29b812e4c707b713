"""More work at once than the proxy's memory or its workers can take."""

import asyncio
import io
import time
from statistics import median

import pybase64
from PIL import Image

from benchmarks import pictures
from benchmarks.client import Client, Json, Question, connected, require, user
from benchmarks.harness import ONE_MEGAPIXEL, Harness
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
    file = _scan(pages)
    questions = []
    for _ in range(count):
        message, script = _message_with(file), Script()
        questions.append(Question(Question.of(message, script=script).body, script.pieces(2, pages)[0]))
    started = time.monotonic()
    async with connected(proxy) as client:
        await client.ask_all(questions, count)
    return f"All answered, in {time.monotonic() - started:.1f} s"


async def photos_beside_documents(harness: Harness, count: int, pages: int) -> str:
    """One key has documents read page by page, which together exceed the memory for bodies. Another sends photos."""
    proxy, file = await harness.proxy(await harness.engine(), *ONE_MEGAPIXEL), _scan(pages)
    documents = [
        Question.of(_message_with(file), script=Script(hold=0.2), vlm_proxy={"split": "pages"}).body
        for _ in range(count)
    ]

    async def seconds_for_photo(client: Client) -> float:
        question, started = Question.of(user("What is this?", pictures.unseen(pictures.photo()))), time.monotonic()
        await client.ask(question)
        return time.monotonic() - started

    async with connected(proxy) as reader, connected(proxy, "another key") as other:
        alone, beside = [await seconds_for_photo(other) for _ in range(5)], []
        reading = asyncio.gather(*map(reader.send, documents))
        while not reading.done():
            beside.append(await seconds_for_photo(other))
            await asyncio.wait([reading], timeout=1)
        require({answer.status for answer in await reading} == {200}, "a document was refused")
    require(max(beside) < 20 * median(alone), f"a photo waited {max(beside):.1f} s")
    return (
        f"Each PDF has {len(file) / 1e6:.0f} MB. A photo takes {median(beside):.2f} s, at worst {max(beside):.2f} s, "
        f"against {median(alone):.2f} s alone"
    )


def _message_with(pdf: bytes) -> Json:
    """Returns a user's message with a copy of the file that the proxy has never seen."""
    url = "data:application/pdf;base64," + pybase64.b64encode_as_string(pictures.unseen(pdf))
    return {"role": "user", "content": [{"type": "file", "file": {"file_data": url}}]}


def _scan(pages: int) -> bytes:
    sheet, out = Image.open(io.BytesIO(pictures.photo((1240, 1754)))), io.BytesIO()
    sheet.save(out, "PDF", resolution=150, save_all=True, append_images=[sheet] * (pages - 1))
    return out.getvalue()
