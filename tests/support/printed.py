"""Pages with known text: as pictures, and as PDFs with real text."""

import zlib
from functools import cache
from random import Random

from PIL import Image, ImageDraw, ImageFont

from tests.support.requests import data_url, encoded, image_part

_WORDS = (
    "apple harbour window garden silver market winter bridge candle forest letter orange pencil river summer ticket "
    "valley yellow basket copper dinner engine finger guitar hammer island jacket kitten ladder mirror needle office "
    "pepper rabbit saddle temple uncle violin wagon anchor"
)
LETTER = (612, 792)  # points


def sentences(count, words=7, seed=0):
    """No two are alike, and each ends with a number of five digits."""
    chance = Random(seed)
    return [
        f"{' '.join(chance.sample(_WORDS.split(), words))} {chance.randrange(10_000, 100_000)}" for _ in range(count)
    ]


def picture(size, lines, type_size=24, pitch=50, margin=20):
    image = Image.new("L", size, "white")
    for index, line in enumerate(lines):
        ImageDraw.Draw(image).text((margin, margin + index * pitch), line, "black", ImageFont.load_default(type_size))
    return image


@cache
def filled(width, height, type_size=20, pitch=50):
    """Black on white, with print from top to bottom. Its lines measure about three quarters of `type_size`."""
    line = picture((width, pitch), [" ".join(sentences(width // 200 + 1))], type_size, margin=8)
    image = Image.new("L", (width, height), "white")
    for top in range(0, height - pitch + 1, pitch):
        image.paste(line, (0, top))
    return image


@cache
def filled_part(*size, **options):
    return image_part(data_url(encoded(filled(*size, **options))))


def column(lines, left=72, top=100, points=11):
    """Returns lines for `pdf`, with a gap after every fifth."""
    return [(left, top + points * 1.3 * (index + index // 5), points, line) for index, line in enumerate(lines)]


def pdf(*pages, size=LETTER, page_keys="", text_state=""):
    """Each page is a list of lines: the distance from the left and from the top, the type's size, and the text.

    A string in that list is taken as the operators of a drawing.
    """
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]

    def written(x, y, points, text):
        return f"BT /F {points} Tf {text_state} {x} {size[1] - y} Td <{text.encode().hex()}> Tj ET"

    for lines in pages:
        shown = (f"q {line} Q" if isinstance(line, str) else written(*line) for line in lines)
        content, box = "\n".join(shown), f"/MediaBox[0 0 {size[0]} {size[1]}]{page_keys}"
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
        objects.append(f"<</Type/Page/Parent 2 0 R{box}/Contents {len(objects)} 0 R/Resources<</Font<</F 3 0 R>>>>>>")
    kids = " ".join(f"{5 + 2 * index} 0 R" for index in range(len(pages)))
    objects[1] = f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"
    body = "".join(f"{number} 0 obj\n{value}\nendobj\n" for number, value in enumerate(objects, 1))
    return f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF\n".encode()


def pdf_part(*pages, **options):
    return image_part(data_url(pdf(*pages, **options), "application/pdf"))


def report(*pages):
    """Each page is a text in 10-point type, or that and a drawing, or None for a scan."""

    def lines(text, *drawings):
        return [*drawings, *column(text.splitlines(), top=72, points=10)] if text is not None else [_scan()]

    return pdf(*(lines(*page) if isinstance(page, tuple) else lines(page) for page in pages))


@cache
def _scan():
    data = zlib.compress(filled(1275, 1650).tobytes()).hex()
    return f"612 0 0 792 0 0 cm BI /W 1275 /H 1650 /BPC 8 /CS /G /F [/AHx /Fl] ID {data}> EI"
