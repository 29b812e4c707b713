"""How well a real model reads generated documents, directly and through the proxy.

The model is granite-docling with its real weights, on real vLLM, at a long side of 1,024 pixels.
"""

import re
from collections.abc import AsyncIterator, Sequence

from pydantic_core import to_json
from rapidfuzz.distance import Levenshtein

from benchmarks import printed
from benchmarks.client import connected, require, user
from benchmarks.harness import Harness
from benchmarks.printed import Printed
from benchmarks.script import MODEL
from benchmarks.server import ROOT, Server, free_port
from benchmarks.table import Table

_PROMPT = "Convert this page to docling."
_MOST_TOKENS = 800  # About twice what the longest text takes, so that only a model that repeats itself reaches it.
_TOLERANCE = 2  # points
_RECEIPT_PIECES = 4


async def run(harness: Harness) -> AsyncIterator[Table]:
    port = free_port()
    bed = ROOT / "tests" / "real" / "bed" / "run"
    command = [bed, "vllm", "docling", port, "--served-model-name", MODEL, "--max-model-len", 8192]
    engine = await harness.start("vllm", command, port, "/health")
    proxy = await harness.proxy(engine, "--processor-kwargs", '{"size": {"longest_edge": 1024}}')
    async for table in compare(engine, proxy):
        yield table


async def compare(engine: Server, proxy: Server) -> AsyncIterator[Table]:
    pages = [printed.page(seed, count=10, points=12) for seed in range(3)]
    receipt, photo = printed.receipt(lines=20, height=4000), printed.sideways_photo(pages[1])
    page_files, scan_text = [page.file() for page in pages], "\n".join(page.text for page in pages)
    # Each case has its text, the files of the direct call, the file for the proxy, and the client's own pages.
    cases = {
        "An ordinary page": (pages[0].text, page_files[:1], page_files[0], []),
        "A sideways photo of a page": (pages[1].text, [photo], photo, []),
        "An 800x4000 receipt": (receipt.text, [receipt.file()], receipt.file(), _cut_by_client(receipt)),
        "A scan of three pages": (scan_text, page_files, printed.scan(pages), page_files),
    }
    rows: list[list[str | float]] = []
    missed = []
    for name, (text, direct_files, file, single_files) in cases.items():
        direct = _error_rate(text, await _read(engine, direct_files))
        proxied = _error_rate(text, await _read(proxy, [file]))
        singly = _error_rate(text, " ".join([await _read(engine, [each]) for each in single_files]))
        rows.append([name, direct, proxied, singly if single_files else ""])
        if proxied > direct or (single_files and proxied > singly + _TOLERANCE):
            missed.append(name)
    yield Table(
        "Character error rate of granite-docling, in per cent",
        ["", "Directly", "Through the proxy", "Directly, one page a call"],
        rows,
    )
    require(not missed, f"The proxy misses its target on: {'; '.join(missed)}")


def _cut_by_client(receipt: Printed) -> list[bytes]:
    """Equal pieces. The lines are spaced so that every cut falls between two."""
    width, height = receipt.image.width, receipt.image.height // _RECEIPT_PIECES
    pieces = (receipt.image.crop((0, top, width, top + height)) for top in range(0, receipt.image.height, height))
    return [Printed(piece, "").file() for piece in pieces]


async def _read(server: Server, files: Sequence[bytes]) -> str:
    fields = {"max_tokens": _MOST_TOKENS, "temperature": 0, "skip_special_tokens": False}
    async with connected(server) as client:
        answer = await client.send(to_json({"model": MODEL, "messages": [user(_PROMPT, *files)], **fields}))
    require(answer.status == 200, f"{server.url} answered {answer.status}: {answer.reason}")
    return answer.text


def _error_rate(truth: str, answer: str) -> float:
    """The edits that turn the answer into the truth, for each 100 characters. Markup and white space do not count."""
    expected, read = ("".join(re.sub(r"<[^<>]*>|\n---\n", "", text).split()) for text in (truth, answer))
    return 100 * Levenshtein.distance(expected, read) / len(expected)
