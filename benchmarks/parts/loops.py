"""What the loop detector saves on a real model's loops, and whether it cuts text that only looks like one.

PUBLIC_PAGES names a folder of real PDFs. Without it, only generated texts are tried. granite-docling reads four of
the pages on real vLLM, at a long side of 1,024 pixels, where it often loops. That is slow, so if BENCHMARK_STREAMS
names a folder, its streams are kept there, and later runs replay them.
"""

import asyncio
import io
import json
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import aiohttp
import pypdfium2
from pydantic_core import from_json

from benchmarks import repetitive
from benchmarks.client import ROUTE, require, user
from benchmarks.harness import Harness
from benchmarks.script import MODEL
from benchmarks.table import Table
from proxy.reply.loops import LoopDetector
from proxy.settings.schema import SanitizerSettings

# The receipt is a test file of MarkItDown, and the others are samples of olmOCR-bench.
_READ = ("cover_sheet", "multi_column_miss", "small_page_size", "receipt")
_LONG_SIDE = 2048  # The engine halves it.
_MOST_TOKENS = 2500
_PIECE = 4  # characters, which is about a token


async def run(harness: Harness) -> AsyncIterator[Table]:
    pages = os.environ.get("PUBLIC_PAGES")
    groups = {"Generated tables, forms, logs and the like": repetitive.texts()}
    if pages:
        groups["The text of real PDFs"] = dict(_texts_of(Path(pages)))
    rows: list[list[str | float]] = []
    wrongly_cut = []
    for group, texts in groups.items():
        cut = [name for name, text in texts.items() if _cut_at(_pieces_of(text)) is not None]
        rows.append([group, len(texts), sum(map(len, texts.values())), len(cut)])
        wrongly_cut += cut
    yield Table("False cuts on texts that are no loops", ["", "Texts", "Characters", "Cut"], rows)
    require(not wrongly_cut, f"These were taken for loops: {'; '.join(wrongly_cut)}")

    if pages:
        folder = Path(os.environ.get("BENCHMARK_STREAMS", harness.folder))
        streams = {Path(pages, f"{name}.pdf"): folder / f"{name}.jsonl" for name in _READ}
        await _record_all(harness, {pdf: stream for pdf, stream in streams.items() if not stream.exists()})
        yield _savings(streams.values())


def _texts_of(folder: Path) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.glob("*.pdf")):
        with closing(pypdfium2.PdfDocument(path)) as document:
            text = "\n".join(page.get_textpage().get_text_bounded() for page in document)
        if text.strip():
            yield path.name, text


def _pieces_of(text: str) -> Iterator[str]:
    return (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))


def _cut_at(pieces: Iterable[str]) -> int | None:
    """The index of the piece at which the proxy would end the reply."""
    detector = LoopDetector(SanitizerSettings().loop_chars)
    return next((index for index, piece in enumerate(pieces) if detector.feed(piece)), None)


def _savings(streams: Iterable[Path]) -> Table:
    counts = {stream.stem: _tokens_without_and_with_cut(stream) for stream in streams}
    counts["All"] = sum(whole for whole, _ in counts.values()), sum(kept for _, kept in counts.values())
    return Table(
        f"Tokens that granite-docling writes for a page, with max_tokens of {_MOST_TOKENS:,}",
        ["Page", "Directly", "Until the cut", "Saved, in per cent"],
        [[name, whole, kept, round(100 * (whole - kept) / whole)] for name, (whole, kept) in counts.items()],
    )


def _tokens_without_and_with_cut(stream: Path) -> tuple[int, int]:
    chunks = [chunk for chunk in map(from_json, stream.read_bytes().splitlines()) if chunk["choices"]]
    require(chunks[-1]["choices"][0]["finish_reason"], f"{stream} ends before its answer does.")
    tokens = [chunk["usage"]["completion_tokens"] for chunk in chunks]
    cut = _cut_at(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
    return tokens[-1], tokens[-1 if cut is None else cut]


async def _record_all(harness: Harness, streams: dict[Path, Path]) -> None:
    if not streams:
        return
    size = json.dumps({"size": {"longest_edge": _LONG_SIDE}})
    engine = await harness.real_engine("docling", "--kv-cache-memory-bytes", 10**9, "--mm-processor-kwargs", size)
    async with aiohttp.ClientSession(engine.url, timeout=aiohttp.ClientTimeout(3600)) as session:
        recordings = await asyncio.gather(*(_recording(session, pdf) for pdf in streams))
    for stream, recording in zip(streams.values(), recordings, strict=True):
        stream.write_bytes(recording)


async def _recording(session: aiohttp.ClientSession, pdf: Path) -> bytes:
    """The chunks of the model's answer, one to a line."""
    body = {
        "model": MODEL,
        "messages": [user("Convert this page to docling.", _first_page(pdf))],
        "max_tokens": _MOST_TOKENS,
        "temperature": 0,
        "skip_special_tokens": False,
        "stream": True,
        "stream_options": {"include_usage": True, "continuous_usage_stats": True},
    }
    async with session.post(ROUTE, json=body, raise_for_status=True) as response:
        chunks = [line.removeprefix(b"data: ") async for line in response.content if line.startswith(b"data: {")]
    return b"".join(chunks)


def _first_page(pdf: Path) -> bytes:
    file = io.BytesIO()
    with closing(pypdfium2.PdfDocument(pdf)) as document:
        document[0].render(scale=_LONG_SIDE / max(document[0].get_size())).to_pil().save(file, "PNG")
    return file.getvalue()
