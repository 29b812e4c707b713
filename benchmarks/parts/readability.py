"""How much of a page and of a receipt is left in the pixels that each family's vision encoder gets.

Tesseract stands in for the model, so this measures what can be read, and not what a given model does read.
"""

import asyncio
import io
import logging
import os
import re
import shutil
import subprocess
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing
from functools import cache
from typing import Any

import pybase64
from PIL import Image

from benchmarks import printed
from benchmarks.client import Json, require, user
from benchmarks.harness import Harness
from benchmarks.printed import Printed
from benchmarks.table import Table
from proxy.core.conversation import Size
from proxy.explain.dry_run import explain
from proxy.formats import chat
from proxy.media import print_size
from proxy.media.services import MediaServices
from proxy.models import profile
from proxy.models.profile import Profile
from proxy.sanitize import documents, offline
from proxy.settings.schema import SanitizerSettings

_CONTEXT = 32_768
_CAPS = (300, 600, 1200)
_TARGET = 95  # per cent


async def run(harness: Harness) -> AsyncIterator[Table]:
    require(shutil.which("tesseract"), "This part needs Tesseract. On Debian: apt-get install tesseract-ocr")
    logging.getLogger("proxy").setLevel(logging.ERROR)  # Each sanitizer would warn that it has no engine.
    shipped = [each for each in profile.profiles().values() if each.has_geometry]
    async with aclosing(MediaServices(cache_mib=256, max_inflight_megapixels=50)) as media:
        page = printed.page(seed=0, count=30, points=10)
        yield Table(
            "Numbers readable on a letter page in 10-point type, in per cent, and the image's tokens",
            ["Profile", *(f"Capped at {cap:,}" for cap in _CAPS), "At the document floor", "Uncapped"],
            _grouped([[each.name, *await _page_row(media, each, page)] for each in shipped]),
        )
        receipt = printed.receipt()  # Models that take one page in a prompt read it in parts, as `quality` shows.
        rows = {each.name: await _receipt_row(media, each, receipt) for each in shipped if not each.split}
    yield Table(
        f"Numbers readable on an 800x9000 receipt, in per cent, in a context of {_CONTEXT:,} tokens",
        ["Profile", "Whole", "Through the proxy", "Sent as", "Tokens"],
        _grouped([name, *row] for name, row in rows.items()),
    )
    missed = [name for name, (_, share, _, _) in rows.items() if share < _TARGET]
    require(not missed, f"Less than {_TARGET}% of the receipt is readable on {', '.join(missed)}")


async def _page_row(media: MediaServices, family: Profile, page: Printed) -> list[str]:
    size = Size(*page.image.size)
    legible = documents.legible_detail(print_size.line_height(page.image))
    floor = max(family.floor_tokens, documents.floor_tokens(family.geometry, size, size, legible))
    cells = []
    for cap in (*_CAPS, floor, None):
        images = await _sent(media, family, printed.scan([page]), max_image_tokens=cap, disable=["slices"])
        mark = " !" if images[0]["detail_lost"] else ""
        cells.append(f"{await _readable(page, images)} ({images[0]['sent']['tokens']:,}){mark}")
    return cells


async def _receipt_row(media: MediaServices, family: Profile, receipt: Printed) -> tuple[int, int, str, int]:
    whole = await _sent(media, family, receipt.file(), disable=["slices"])
    images = await _sent(media, family, receipt.file())
    slices = [image for image in images if image["slice"]]
    form = f"whole and {len(slices)} slices" if slices else "whole"
    tokens = sum(image["sent"]["tokens"] for image in images)
    return await _readable(receipt, whole), await _readable(receipt, slices or images), form, tokens


async def _sent(media: MediaServices, family: Profile, file: bytes, **flags: Any) -> list[Json]:
    """What `explain` says of each image that the engine would get."""
    settings = SanitizerSettings(profile=family.name, context_length=_CONTEXT, split="off", coordinates="off", **flags)
    sanitizer = await offline.sanitizer_for(settings)
    request = chat.parse({"model": "model", "messages": [user("Read this.", file)]}, settings.max_media_parts, [])
    report = await explain(
        lambda parsed, without: sanitizer.dry_run(parsed, media.for_request(settings), without),
        asyncio.sleep(0, request),
        with_data=True,
    )
    require(not report["refusal"], f"{family.name}: {report['refusal']}")
    return list(report["images"])


async def _readable(source: Printed, images: list[Json]) -> int:
    views = (_as_encoded(image, source.image.width) for image in images)
    text = " ".join(await asyncio.to_thread(list, map(_recognized, views)))
    numbers = re.findall(r"\d+", source.text)
    return 100 * sum(number in text for number in numbers) // len(numbers)


def _as_encoded(image: Json, width: int) -> bytes:
    """The pixels that the encoder gets. They are then enlarged to their first shape, which Tesseract needs."""
    picture = Image.open(io.BytesIO(pybase64.b64decode(image["sent"]["url"].partition(",")[2]))).convert("L")
    effective = image["effective"]
    shape = Size(*picture.size) if image["slice"] else Size(image["received"]["width"], image["received"]["height"])
    if effective["crop"]:
        picture = picture.crop(tuple(effective["crop"].values()))
        shape = Size(*picture.size)
    picture = picture.resize((effective["width"], effective["height"]), Image.Resampling.BICUBIC)
    out = io.BytesIO()
    picture.resize(shape.scaled(width / shape.width), Image.Resampling.BICUBIC).save(out, "PNG", compress_level=1)
    return out.getvalue()


@cache
def _recognized(file: bytes) -> str:
    command = ["tesseract", "stdin", "stdout", "--psm", "6"]  # One block of text.
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    return subprocess.run(command, input=file, capture_output=True, check=True, env=environment).stdout.decode()


def _grouped(rows: Iterable[list[Any]]) -> list[list[Any]]:
    """Joins the profiles whose figures are the same."""
    names: dict[tuple[Any, ...], list[str]] = {}
    for name, *figures in rows:
        names.setdefault(tuple(figures), []).append(f"`{name}`")
    return [[", ".join(alike), *figures] for figures, alike in names.items()]
