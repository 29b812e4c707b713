"""Images brought down to 1 MP: whole requests, and the renderer against plain Pillow."""

import io
import math
import time
from collections.abc import AsyncIterator, Callable
from statistics import fmean, median
from unittest import mock

from PIL import Image, ImageChops, ImageStat

from benchmarks import pictures
from benchmarks.client import Question, cpu_ms_each, user
from benchmarks.harness import ONE_MEGAPIXEL, Harness
from benchmarks.table import Table
from benchmarks.workload import PROXY, Workload, cpu_table
from proxy.core.conversation import EncodedImage, Size
from proxy.media import render

_TARGET = Size(1148, 868)
_ROUNDS = 15
_LEAST_PSNR = 45  # dB


def _screenshot() -> Question:
    return Question.of(user("What is this?", pictures.unseen(pictures.screenshot())))


def _photo() -> Question:
    return Question.of(user("What is this?", pictures.unseen(pictures.photo())))


_WORKLOADS = [
    Workload("A new 1920x1080 PNG screenshot", _screenshot, 6, 1, rounds=7),
    Workload("A new 12 MP JPEG", _photo, 4, 1, rounds=7),
]


async def run(harness: Harness) -> AsyncIterator[Table]:
    proxy = await harness.proxy(await harness.engine(), *ONE_MEGAPIXEL)
    await cpu_ms_each(proxy, [_screenshot(), _photo()])
    results = [await workload.measure({PROXY: proxy}) for workload in _WORKLOADS]
    yield cpu_table("CPU ms per request, resized to 1 MP", results)
    yield _beside_pillow()


def _beside_pillow() -> Table:
    photo = EncodedImage(pictures.photo(), b"", "JPEG", Size(*pictures.TWELVE_MEGAPIXELS))

    def with_pillow() -> Image.Image:
        image = Image.open(io.BytesIO(photo.data)).resize(_TARGET, Image.Resampling.LANCZOS)
        image.save(io.BytesIO(), "JPEG")
        return image

    rounds = [(_cpu_ms(with_pillow), _cpu_ms(lambda: render.render(photo, _TARGET, ("JPEG",)))) for _ in range(_ROUNDS)]
    by_pillow, by_proxy = map(median, zip(*rounds, strict=True))
    with mock.patch.object(render, "encode", wraps=render.encode) as encode:
        render.render(photo, _TARGET, ("JPEG",))
    psnr = _psnr(with_pillow(), encode.call_args.args[0])
    return Table(
        f"A 12 MP JPEG of {len(photo.data) / 1e6:.1f} MB to {_TARGET}",
        ["Pillow, CPU ms", "vlm-proxy, CPU ms", "vlm-proxy / Pillow", "PSNR before encoding, dB", "Target, dB"],
        [[by_pillow, by_proxy, by_proxy / by_pillow, psnr, _LEAST_PSNR]],
    )


def _cpu_ms(work: Callable[[], object]) -> float:
    before = time.process_time()
    work()
    return 1000 * (time.process_time() - before)


def _psnr(reference: Image.Image, image: Image.Image) -> float:
    errors = ImageStat.Stat(ImageChops.difference(reference, image)).rms
    return 10 * math.log10(255**2 / fmean(error**2 for error in errors))
