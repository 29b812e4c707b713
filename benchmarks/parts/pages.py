"""What a long document costs when it is read with one call per page, beside a short one."""

import io
from collections.abc import AsyncIterator

import pybase64
import pypdfium2
from PIL import Image

from benchmarks import pictures
from benchmarks.client import Question, connected, require, user
from benchmarks.harness import Harness
from benchmarks.script import Script
from benchmarks.table import Table
from proxy.reply.joining import SEPARATOR

_FEW, _MANY = 20, 500
_A4_AT_150_DPI = (1240, 1754)
_MOST_GROWTH = 2


async def run(harness: Harness) -> AsyncIterator[Table]:
    engine, rows = await harness.engine(), list[list[str | float]]()
    rises = []
    for count in (_FEW, _MANY):
        proxy, question = await harness.proxy(engine), _question(count)
        async with connected(proxy) as client:
            await client.ask(Question.of(user("Warm up.", pictures.screenshot((640, 480)))))
            proxy.reset_peak()
            at_rest, cpu_before = proxy.resident_mib(), proxy.cpu_seconds()
            await client.ask(question)
        body_mib = len(question.body) / (1 << 20)
        rises.append(proxy.peak_mib() - at_rest - body_mib)
        cpu_ms = 1000 * (proxy.cpu_seconds() - cpu_before) / count
        rows.append([count, body_mib, rises[-1], rises[-1] / rises[0], cpu_ms])
        proxy.kill()
    yield Table("One call per page", ["Pages", "Body, MiB", "Memory beside it, MiB", "Ratio", "CPU ms a page"], rows)
    require(rises[1] <= _MOST_GROWTH * rises[0], f"{_MANY} pages took more than twice the memory of {_FEW}")


def _question(count: int) -> Question:
    script = Script(chunks=20, padding=100)  # Each page's answer has about 2,400 characters.
    url = f"data:application/pdf;base64,{pybase64.b64encode_as_string(_scan(count))}"
    message = {
        "role": "user",
        "content": [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "Read it."}],
    }
    one_page = Question.of(message, script=script, vlm_proxy={"split": "pages"})
    return Question(one_page.body, SEPARATOR.join([one_page.expected] * count))


def _scan(count: int) -> bytes:
    """A black and white scan. Each page has its own copy of the picture, so PDFium can reuse nothing."""
    file = io.BytesIO()
    Image.open(io.BytesIO(pictures.screenshot(_A4_AT_150_DPI))).convert("1", dither=Image.Dither.NONE).save(
        file, "PDF", resolution=150
    )
    with pypdfium2.PdfDocument(file.getvalue()) as page, pypdfium2.PdfDocument.new() as document:
        for _ in range(count):
            document.import_pages(page)
        whole = io.BytesIO()
        document.save(whole)
    return whole.getvalue()
