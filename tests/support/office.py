"""Office files, made on the spot. Each has a table in which a nut costs 3."""

import datetime
import io
import zipfile

import docx
import openpyxl
import pptx

from tests.support import files
from tests.support.requests import encoded

ROWS = [("item", "price"), ("nut", "3")]


def _saved(document):
    out = io.BytesIO()
    document.save(out)
    return out.getvalue()


def _fill(table):
    for row, texts in enumerate(ROWS):
        for column, text in enumerate(texts):
            table.cell(row, column).text = text


def word(text="Größen und Preise", with_picture=False):
    """Without a text, it has no table either."""
    document = docx.Document()
    if text:
        document.add_heading(text)
        _fill(document.add_table(2, 2))
    if with_picture:
        document.add_picture(io.BytesIO(encoded(files.flag())))
    return _saved(document)


def slides():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Größen und Preise"
    _fill(slide.shapes.add_table(2, 2, 0, 0, 900_000, 900_000).table)
    return _saved(deck)


def workbook(**cells):
    book = openpyxl.Workbook()
    prices, other = book.active, book.create_sheet("Terms")
    prices.title = "Größen und Preise"
    for row in ROWS:
        prices.append(row)
    other.append(["00123", 0.075, datetime.date(2024, 2, 1), "NA"])
    other["B1"].number_format = "0.0%"
    for place, value in cells.items():
        other[place] = value
    return _saved(book)


def inflating_word(mib):
    """A small file whose text unpacks to this size."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(word("HERE"))) as source, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as file:
        for name in source.namelist():
            before, found, after = source.read(name).partition(b"HERE")
            with file.open(name, "w") as entry:
                entry.writelines([before, *[b"a" * (1 << 20)] * (mib if found else 0), after])
    return out.getvalue()
