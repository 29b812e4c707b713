"""Resizing and encoding: where the pixels go, and that every CPU gives the same bytes."""

import hashlib
import io
import os
import random
import subprocess
import sys

import pytest
from PIL import Image, ImageChops, ImageFilter

from proxy.core.conversation import EncodedImage, Size
from proxy.media import render
from tests.support.requests import encoded

# x86-64 with AVX-512, with SSE4.2 alone, and Arm with NEON all give this. A new release of a codec may change it.
DIGEST = "191feac18adf02a6"
NO_VECTOR_INSTRUCTIONS = {"VIPS_NOVECTOR": "1", "JSIMD_FORCENONE": "1"}


def noise(size, mode="RGB"):
    return Image.frombytes(mode, size, random.Random(0).randbytes(size[0] * size[1] * len(mode)))


def rendered(image, kind, size):
    picture = EncodedImage(encoded(image, kind), b"", kind, Size(*image.size))
    return render.render(picture, Size(*size), ("JPEG", "PNG")).data


def digest():
    files = [
        rendered(noise((320, 240), mode), kind, size)
        for mode in ("RGB", "L")
        for kind in ("PNG", "JPEG")
        for size in [(308, 224), (140, 112), (28, 28), (336, 252)]
    ]
    return hashlib.sha256(b"".join(files)).hexdigest()[:16]


def test_the_bytes_are_those_that_other_cpus_give():
    assert digest() == DIGEST


def test_the_bytes_are_the_same_without_vector_instructions():
    command = [sys.executable, "-c", "from tests.media.test_render import digest; print(digest())"]
    assert subprocess.check_output(command, env=os.environ | NO_VECTOR_INSTRUCTIONS, text=True).strip() == DIGEST


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("size", [(97, 61), (1, 1), (65_535, 2), (1, 70_000)])
def test_png_loses_nothing(mode, size):
    image = noise(size, mode)
    decoded = Image.open(io.BytesIO(render.encode(image, lossless=True).data))
    assert (decoded.mode, decoded.size, decoded.tobytes()) == (mode, size, image.tobytes())


@pytest.mark.parametrize("size", [(400, 299), (392, 280), (133, 300), (57, 31), (1, 1), (420, 100)])
def test_a_resized_image_is_where_pillow_would_put_it(size):
    image = noise((40, 30)).resize((400, 300)).filter(ImageFilter.GaussianBlur(2))
    difference = ImageChops.difference(render.resize(image, Size(*size)), image.resize(size, Image.Resampling.LANCZOS))
    inside = difference.crop((2, 2, size[0] - 2, size[1] - 2)) if min(size) > 4 else difference
    assert max(inside.tobytes()) <= 8


def test_every_size_comes_out_exactly():
    chance = random.Random(0)
    for _ in range(100):
        source = Size(*chance.sample([chance.randint(1, 60), chance.randint(1, 9000)], 2))
        size = Size(chance.randint(1, source.width), chance.randint(1, source.height))
        resized = render.resize(Image.new("L", source, 255), size)
        assert (resized.size, resized.getextrema()) == (size, (255, 255))
