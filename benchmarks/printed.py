"""Pages and receipts with known text, drawn from a seed."""

import io
import random
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import ExifTags, Image, ImageDraw, ImageFilter, ImageFont

_GOODS = (
    "Apples Butter Candles Coffee Flour Garlic Honey Lemons Noodles Olives Pepper Raisins Soap Sugar Towels Walnuts"
)
_PLACES = "Bergen Bristol Dublin Geneva Hamburg Lisbon Madrid Naples Prague Turin Vienna Warsaw"
_SENTENCES = (
    "Order {number} for {goods} left {place} on Monday.",
    "The office in {place} paid {number} for {goods}.",
    "We still owe {place} the {goods} of invoice {number}.",
    "A driver took {number} crates of {goods} to {place}.",
)
LETTER = (8.5, 11)  # inches


@dataclass(frozen=True)
class Printed:
    """A picture, and the text on it."""

    image: Image.Image
    text: str

    def file(self, kind: str = "PNG") -> bytes:
        return _saved(self.image, kind)


def page(seed: int, lines: int, points: float, dpi: int = 150) -> Printed:
    """A letter page with one sentence on each line, and the lines spread over its height."""
    chance = random.Random(seed)
    image = Image.new("RGB", (round(LETTER[0] * dpi), round(LETTER[1] * dpi)), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(points * dpi / 72)
    texts = [_sentence(chance) for _ in range(lines)]
    for index, text in enumerate(texts):
        pen.text((dpi, dpi + index * (image.height - 2 * dpi) // lines), text, "black", font)
    return Printed(image, "\n".join(texts))


def receipt(lines: int = 120, pitch: int = 75, seed: int = 0) -> Printed:
    """A strip 800 pixels wide, with one number on each line."""
    chance = random.Random(seed)
    image = Image.new("RGB", (800, lines * pitch), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(28)
    texts = [_sentence(chance) for _ in range(lines)]
    for index, text in enumerate(texts):
        pen.text((30, index * pitch + pitch // 2), text, "black", font, anchor="lm")
    return Printed(image, "\n".join(texts))


def sideways_photo(printed: Printed) -> bytes:
    """As a phone saves it: on grey paper, a little soft, and on its side with a tag that says so."""
    shaded = printed.image.filter(ImageFilter.GaussianBlur(0.6)).point(lambda level: 30 + level * 0.78)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return _saved(shaded.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif, quality=90)


def scan(pages: Sequence[Printed], dpi: int = 150) -> bytes:
    """A PDF that holds a picture of each page, and no text."""
    first, *others = (each.image for each in pages)
    return _saved(first, "PDF", save_all=True, append_images=others, resolution=dpi, quality=90)


def _sentence(chance: random.Random) -> str:
    goods, place = chance.choice(_GOODS.split()).lower(), chance.choice(_PLACES.split())
    return chance.choice(_SENTENCES).format(number=chance.randrange(10_000, 100_000), goods=goods, place=place)


def _saved(image: Image.Image, kind: str, **options: object) -> bytes:
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()
