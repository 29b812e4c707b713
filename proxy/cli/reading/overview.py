"""Writes pages.jsonl and review.html, which cover all the journals in the output folder."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from os import fsencode
from pathlib import Path
from urllib.parse import quote

import jinja2
from filelock import FileLock
from PIL import Image

from proxy.cli.reading import doctags, journal
from proxy.cli.reading.page import VERDICTS, Page
from proxy.core.page_content import Area

PAGES, REVIEW = "pages.jsonl", "review.html"
_CELL = re.compile(r"<(?:fcel|ecel|ched|rhed|srow)>")
_BREAK = re.compile(r"<nl>|</(?!doctag|otsl|\w*ordered_list)\w+>")


@dataclass(frozen=True)
class _Entry:
    """One page of the review. Its reasons are numbered from 1, and a box or a piece of text has its reason's number."""

    page: Page
    markdown: str  # This and `picture` are relative URLs.
    picture: str
    size: tuple[int, int] | None  # A page that could not be drawn has no picture.
    boxes: dict[int, tuple[float, ...]]
    pieces: list[tuple[str, list[int]]]


def write(out: Path) -> None:
    """Shards that end together take turns, so the last to write has seen all that the others did."""
    with FileLock(out / journal.STATE / "overview.lock"):
        journals, counts = _journals(out), Counter[str]()

        def lines() -> Iterator[str]:
            for page in _pages(journals):
                counts[page.verdict] += 1
                yield page.line() + "\n"

        journal.write_whole(out, PAGES, lines())
        environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
        entries = (_entry(out, page) for page in _pages(journals) if page.needs_review)
        html = environment.get_template(REVIEW).generate(entries=entries, counts=counts, verdicts=VERDICTS)
        journal.write_whole(out, REVIEW, html)


def _journals(out: Path) -> list[str]:
    """Returns their paths in the order of the files' names. A file drops out once it and its Markdown are deleted."""
    found = []
    for path in (out / journal.STATE).glob("*.jsonl"):
        page = next(iter(journal.load(path).values()), None)
        with suppress(OSError):
            if page and ((out / journal.markdown_path(page.file)).exists() or Path(page.source).exists()):
                found.append((page.file, str(path)))
    return [path for _, path in sorted(found)]


def _pages(journals: list[str]) -> Iterator[Page]:
    for path in journals:
        yield from journal.load(Path(path)).values()


def _entry(out: Path, page: Page) -> _Entry:
    picture, reasons = journal.picture_path(page), dict(enumerate(page.problems, 1))
    size = None
    with suppress(OSError), Image.open(out / picture) as image:
        size = image.size
    return _Entry(
        page,
        quote(fsencode(journal.markdown_path(page.file).as_posix())),
        picture.as_posix(),
        size,
        {number: _upright(reason["box"], page.turned) for number, reason in reasons.items() if reason.get("box")},
        _pieces(page, {number: range(r["start"], r["end"]) for number, r in reasons.items() if "start" in r}),
    )


def _upright(box: list[float], turned: int) -> tuple[float, ...]:
    """Returns the box's left, top, width and height, in per cent of the picture, which has been set upright."""
    area = Area(*box).turned(turned)
    return tuple(round(100 * share, 2) for share in (area.left, area.top, area.width, area.height))


def _pieces(page: Page, spans: dict[int, range]) -> list[tuple[str, list[int]]]:
    """Cuts the text wherever a span begins or ends. DocTags give way to line breaks, and to bars between cells."""
    shown = list(page.text)  # Each character keeps its offset.
    for tag in doctags.tag_pattern().finditer(page.text) if page.format == "doctags" else ():
        gap = " | " if _CELL.fullmatch(tag[0]) else "\n" if _BREAK.fullmatch(tag[0]) else ""
        shown[tag.start() : tag.end()] = [gap] + [""] * (len(tag[0]) - 1)
    edges = sorted({0, len(shown), *(edge for span in spans.values() for edge in (span.start, span.stop))})
    return [
        ("".join(shown[start:end]), [number for number, span in spans.items() if start in span])
        for start, end in pairwise(edges)
    ]
