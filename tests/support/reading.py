"""Documents for `vlm-proxy read`, and a model that reads them."""

import io
import json
from random import Random

import pypdfium2

from proxy.cli import main
from proxy.cli.reading.page import Page
from tests.support.engine import chunk, stream
from tests.support.requests import sizes_in

_HEIGHT = 200  # points
_GOODS = ("apples", "bricks", "candles", "drums", "eggs", "figs", "gloves", "hats", "inks", "jars", "kites", "lamps")


def lines_of(number):
    return [
        f"The ferry brought {4100 + number} crates of {_GOODS[number]} on Monday.",
        "Nobody has claimed them from the harbour office yet.",
        "They will be sold at the spring fair unless someone calls.",
    ]


def text_of(number):
    return " ".join(lines_of(number))


def document(*numbers, padding=0, catalog="", page="", more=()):
    """A PDF with real text. Each number stands for a text, and for a width by which `number_in` knows the page.

    Each page carries `padding` bytes that are not drawn. `more` are objects, which are numbered from 4.
    """
    objects, kids = ["<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>", *more], []
    for number in numbers:
        shown = " ".join(f"({line}) Tj T*" for line in lines_of(number))
        content = f"BT /F 12 Tf 20 TL 20 160 Td {shown} ET\n%{Random(number).randbytes(padding // 2).hex()}"
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
        box, resources = f"[0 0 {400 + 20 * number} {_HEIGHT}]", "<</Font<</F 3 0 R>>>>"
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox{box}/Resources{resources}/Contents {len(objects) + 2} 0 R{page}>>"
        )
        kids.append(f"{len(objects) + 2} 0 R")
    tree = f"<</Type/Pages/Kids[{' '.join(kids)}]/Count {len(kids)}>>"
    objects[:0] = [f"<</Type/Catalog/Pages 2 0 R{catalog}>>", tree]
    body = "".join(f"{number} 0 obj\n{value}\nendobj\n" for number, value in enumerate(objects, 1))
    with pypdfium2.PdfDocument(f"%PDF-1.7\n{body}trailer<</Root 1 0 R>>\n%%EOF\n".encode()) as opened:
        opened.save(out := io.BytesIO())
    return out.getvalue()


def number_in(body):
    width, height = sizes_in(body)[0]
    return round((width / height * _HEIGHT - 400) / 20)


def saying(text):
    return stream(chunk(text), chunk(finish="stop"))


def reads(body):
    return saying(text_of(number_in(body) % len(_GOODS)))


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def status_of(*arguments):
    try:
        main(["read", *map(str, arguments)])
    except SystemExit as stopped:
        return stopped.code
    return None


def records(out):
    return [json.loads(line) for line in (out / "pages.jsonl").read_text().splitlines()]


def verdicts(out):
    return [(record["file"], record["page"], record["verdict"]) for record in records(out)]


def page(**fields):
    return Page(**{"file": "a.pdf", "pages": 1, "source": "/a.pdf", "model": "model", "prompt": "Read.", **fields})
