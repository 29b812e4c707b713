"""Pages and receipts with known text, drawn from a seed."""

import io
import random
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from PIL import ExifTags, Image, ImageDraw, ImageFilter, ImageFont

# A small model loses its place among sentences that are alike, so these have little in common.
_SENTENCES = (
    "Order {} left the warehouse on Monday.",
    "Our office in Lisbon paid {} for new furniture.",
    "Please quote invoice {} in any reply.",
    "A driver took {} crates of apples north.",
    "Last winter the ferry carried {} passengers.",
    "Its library now holds {} printed books.",
    "Nobody has claimed parcel {} so far.",
    "The meter showed {} at the end of March.",
    "About {} visitors came to the spring fair.",
    "Repairs to the roof will cost {} in all.",
    "We planted {} young trees along the river.",
    "Ticket {} won second prize this year.",
    "Each tank can store {} litres of rain water.",
    "Your policy, number {}, runs until June.",
    "Bees from these hives filled {} jars with honey.",
    "By noon, {} people had cast their votes.",
    "This engine has run for {} hours without a fault.",
    "Customers returned {} empty bottles.",
    "Call extension {} if the door is locked.",
    "Two bakeries sold {} loaves between them.",
)
LETTER = (8.5, 11)  # inches


@dataclass(frozen=True)
class Printed:
    """A picture, and the text on it."""

    image: Image.Image
    text: str

    def file(self, kind: str = "PNG") -> bytes:
        return _saved(self.image, kind)


def page(seed: int, count: int, points: float, dpi: int = 150) -> Printed:
    """A letter page with margins of an inch, and a number in each sentence."""
    image = Image.new("RGB", (round(LETTER[0] * dpi), round(LETTER[1] * dpi)), "white")
    texts = sentences(seed, count)
    paragraphs = (" ".join(texts[start : start + 5]) for start in range(0, count, 5))
    text = "\n\n".join(textwrap.fill(paragraph, round(900 / points)) for paragraph in paragraphs)
    size = points * dpi / 72
    ImageDraw.Draw(image).multiline_text((dpi, dpi), text, "black", ImageFont.load_default(size), spacing=size / 2)
    return Printed(image, text)


def receipt(lines: int = 120, height: int = 9000) -> Printed:
    """A strip 800 pixels wide, with a number on each line. Each block of five lines is followed by a gap."""
    image = Image.new("RGB", (800, height), "white")
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(24)
    texts = sentences(0, lines)
    for index, text in enumerate(texts):
        block, line = divmod(index, 5)
        pen.text((40, 60 + block * 5 * height // lines + line * 36), text, "black", font)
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


def sentences(seed: int, count: int) -> list[str]:
    chance = random.Random(seed)
    forms = islice(cycle(chance.sample(_SENTENCES, len(_SENTENCES))), count)
    return [form.format(chance.randrange(10_000, 100_000)) for form in forms]


def _saved(image: Image.Image, kind: str, **options: object) -> bytes:
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()
