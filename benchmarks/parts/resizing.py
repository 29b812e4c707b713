"""A 12 MP JPEG brought down to 1 MP: the proxy's renderer against the obvious lines of Pillow."""

import io
import math
import time
from collections.abc import AsyncIterator, Callable
from statistics import fmean, median
from unittest import mock

from PIL import Image, ImageChops, ImageStat

from benchmarks import pictures
from benchmarks.harness import Harness
from benchmarks.table import Table
from proxy.core.conversation import EncodedImage, Size
from proxy.media import render

_TARGET = Size(1148, 868)
_ROUNDS = 15


async def run(_: Harness) -> AsyncIterator[Table]:
    photo = EncodedImage(pictures.photo(), b"", "JPEG", Size(*pictures.TWELVE_MEGAPIXELS))

    def with_pillow() -> Image.Image:
        image = Image.open(io.BytesIO(photo.data)).resize(_TARGET, Image.Resampling.LANCZOS)
        image.save(io.BytesIO(), "JPEG")
        return image

    rounds = [(_cpu_ms(with_pillow), _cpu_ms(lambda: render.render(photo, _TARGET, ("JPEG",)))) for _ in range(_ROUNDS)]
    by_pillow, by_proxy = map(median, zip(*rounds, strict=True))
    with mock.patch.object(render, "encode", wraps=render.encode) as encode:
        render.render(photo, _TARGET, ("JPEG",))
    yield Table(
        f"A 12 MP JPEG of {len(photo.data) / 1e6:.1f} MB to {_TARGET}",
        ["Pillow, CPU ms", "vlm-proxy, CPU ms", "vlm-proxy / Pillow", "PSNR before encoding, dB"],
        [[by_pillow, by_proxy, by_proxy / by_pillow, _psnr(with_pillow(), encode.call_args.args[0])]],
    )


def _cpu_ms(work: Callable[[], object]) -> float:
    before = time.process_time()
    work()
    return 1000 * (time.process_time() - before)


def _psnr(reference: Image.Image, image: Image.Image) -> float:
    errors = ImageStat.Stat(ImageChops.difference(reference, image)).rms
    return 10 * math.log10(255**2 / fmean(error**2 for error in errors))
