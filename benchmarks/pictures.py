"""Photos and screenshots, drawn from a seed so that every run sends the same pixels."""

import io
import random
from functools import cache
from itertools import count

import pybase64
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageFont

from benchmarks.prose import prose

TWELVE_MEGAPIXELS = (4032, 3024)
_serial = count()


@cache
def photo(size: tuple[int, int] = TWELVE_MEGAPIXELS, quality: int = 92) -> bytes:
    """Overlapping discs of all sizes, under texture and grain: edges at every scale, as in a natural scene."""
    chance, image = random.Random(0), Image.new("RGB", size, "grey")
    pen = ImageDraw.Draw(image)
    for radius in sorted((min(8 * chance.paretovariate(1.3), size[1] / 3) for _ in range(size[0] * 5)), reverse=True):
        light = chance.randrange(30, 170)
        colour = tuple(light + chance.randrange(60) for _ in "RGB")
        pen.circle((chance.randrange(size[0]), chance.randrange(size[1])), radius, colour)
    image = image.filter(ImageFilter.GaussianBlur(1))
    for scale, strength in [(16, 24), (4, 20), (1, 14)]:
        small = (size[0] // scale, size[1] // scale)
        noise = Image.frombytes("L", small, chance.randbytes(small[0] * small[1]))
        noise = noise.point([level * strength // 255 for level in range(256)]).resize(size)
        image = ImageChops.add(image, noise.convert("RGB"), offset=-strength // 2)
    return _encoded(image, "JPEG", quality=quality)


def megabyte_photo() -> bytes:
    """About 1 MB as base64."""
    return photo((1652, 1260), 91)


@cache
def screenshot(size: tuple[int, int] = (1920, 1080), seed: int = 0) -> bytes:
    image, font = Image.new("RGB", size, "white"), ImageFont.load_default(16)
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 0, size[0] // 6, size[1]), (40, 44, 52))
    for top in range(8, size[1], 24):
        pen.text((size[0] // 5, top), prose(size[0] // 12, seed * size[1] + top), "black", font)
    return _encoded(image, "PNG")


def unseen(file: bytes) -> bytes:
    """Returns the same picture as a file that no cache knows. Decoders ignore what follows the end."""
    return file + b"%12d" % next(_serial)


def url(file: bytes) -> str:
    return f"data:image/{'png' if file.startswith(b'PNG', 1) else 'jpeg'};base64,{pybase64.b64encode_as_string(file)}"


def _encoded(image: Image.Image, kind: str, **options: int) -> bytes:
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()
