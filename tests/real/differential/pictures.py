"""Pictures that show damage, and the reference resize that a resized one has to match."""

import random
from functools import lru_cache

from PIL import Image, ImageChops, ImageDraw, ImageFont, ImageStat

from tests.support.requests import data_url, encoded, opened

# The mean difference of a channel, out of 255. Another good filter or a JPEG file stays below it, and a blur does not.
TOLERANCE = 3.0


@lru_cache(maxsize=64)
def scene(width, height, seed, kind="PNG"):
    """Returns the data URL of coloured panels with lines of figures on them. No two seeds or regions look alike."""
    chance = random.Random(seed)
    picture = Image.new("RGB", (width, height), "white")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(18)
    for _ in range(12):
        left, top = chance.randrange(width), chance.randrange(height)
        colour = tuple(chance.randrange(120, 256) for _ in "RGB")
        draw.rectangle((left - width // 4, top - height // 4, left + width // 4, top + height // 4), colour)
    for top in range(4, height, 40):
        draw.text((4, top), " ".join(str(chance.randrange(10**6)) for _ in range(width // 80 + 1)), "black", font)
    return data_url(encoded(picture, kind), f"image/{kind.lower()}")


def area(url):
    width, height = opened(url).size
    return width * height


def reference(original, size):
    """Resizes with Pillow, which shares no code with the proxy's libvips."""
    return opened(original).convert("RGB").resize(size, Image.Resampling.LANCZOS)


@lru_cache(maxsize=64)
def distance(original, resized):
    """Returns how far a picture is from the reference resize of the original to its size."""
    picture = opened(resized).convert("RGB")
    return max(ImageStat.Stat(ImageChops.difference(picture, reference(original, picture.size))).mean)


@lru_cache(maxsize=64)
def enlarged(original, resized, factor):
    """Returns the original in the shape of `resized`, with `factor` times its area."""
    size = tuple(round(side * factor**0.5) for side in opened(resized).size)
    return data_url(encoded(reference(original, size), compress_level=1))


def resized_version(original, candidates):
    """Returns the candidate that is a faithful resize of the original, if there is one."""
    return next((each for each in candidates if distance(original, each) <= TOLERANCE), None)
