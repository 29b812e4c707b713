"""The process that `pdf.py` starts. It answers pickled requests until its input ends; a string means a failure."""

import ctypes
import io
import math
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import pypdfium2
from pypdfium2 import raw as pdfium

Edges = tuple[float, float, float, float]
_STEPS = 100_000  # PDFium converts a place on the page only to whole numbers.
_MOST_OBJECTS = 15_000  # A page with more is a map or a plan, and looking at each would take longer than drawing it.
_FIGURE_SHARE = 0.03  # Pictures and shapes that cover this share of a page are a figure,
_FIGURE_CURVES = 50  # and so are this many small ones, such as the points of a plot.
_BOX_SEGMENTS = 5  # A rectangle has at most this many.
_RULE_WIDTH = 0.006  # A shape that is thinner than this share of the page is a line.
_DYNAMIC_FORM = (
    'is a dynamic XFA form, which holds only a "Please wait" page until Adobe\'s software lays it out. '
    "Print it to a new PDF from there, and send that"
)


def count(document: Any) -> int | str:
    if document.get_formtype() == pdfium.FORMTYPE_XFA_FULL and len(document) == 1:
        return _DYNAMIC_FORM
    return len(document)


def sizes(document: Any, indexes: list[int]) -> list[tuple[float, float]]:
    return [document.get_page_size(index) for index in indexes]


def draw(
    document: Any, index: int, size: tuple[int, int], longest: int
) -> tuple[tuple[int, int], bytes, tuple[str, ...]]:
    document.init_forms()  # Without this, filled-in fields stay blank.
    with closing(document[index]) as page:
        width, height = page.get_size()
        scale = min(max(size[0] / width, size[1] / height), longest / max(width, height))
        with closing(page.render(scale=scale)) as bitmap:
            image = bitmap.to_pil().convert("RGB")
        return image.size, image.tobytes(), _missing_fonts(page)


def extract(document: Any, index: int) -> bytes:
    with closing(pypdfium2.PdfDocument.new()) as copy:
        copy.import_pages(document, [index])
        copy.save(out := io.BytesIO())
    # A copied page loses what the file says about its form fields and hidden layers. Deleting the others is slower.
    if b"/Widget" in out.getvalue() or b"/OCG" in out.getvalue():
        for other in reversed(range(len(document))):
            if other != index:
                document.del_page(other)
        document.save(out := io.BytesIO())
    return out.getvalue()


def contents(document: Any, index: int) -> tuple[object, ...]:
    """Returns a page's size in points, lines, pictures with their pixels, count of drawings, and if it has a figure."""
    document.init_forms()
    with closing(document[index]) as page:
        pdfium.FPDFPage_Flatten(page, pdfium.FLAT_NORMALDISPLAY)  # What is filled into a form becomes text of the page.
    with closing(document[index]) as page, closing(page.get_textpage()) as text:
        pictures, drawings, lines = [], [], list(_lines(page, text))
        items = page.get_objects()
        for item in islice(items, _MOST_OBJECTS):
            if item.type in (pdfium.FPDF_PAGEOBJ_PATH, pdfium.FPDF_PAGEOBJ_SHADING):
                drawings.append(item)
            elif item.type == pdfium.FPDF_PAGEOBJ_IMAGE:
                pictures.append((_place_of(page, item), math.prod(item.get_px_size())))
        places = [edges for edges, _ in pictures], [edges for edges, *_ in lines]
        has_figure = next(items, None) is not None or _has_figure(page, drawings, *places)
        return page.get_size(), lines, pictures, len(drawings), has_figure


def _has_figure(page: Any, drawings: list[Any], pictures: list[Edges], lines: list[Edges]) -> bool:
    """Whether its text leaves out something that matters. A logo, a table's rules and the shading of text do not."""
    share, curves = sum((right - left) * (bottom - top) for left, top, right, bottom in pictures), 0
    for item in drawings:
        if share >= _FIGURE_SHARE or curves >= _FIGURE_CURVES:
            break
        left, top, right, bottom = _place_of(page, item)
        is_curve = item.type == pdfium.FPDF_PAGEOBJ_PATH and pdfium.FPDFPath_CountSegments(item) > _BOX_SEGMENTS
        curves += is_curve
        is_rule = min(right - left, bottom - top) < _RULE_WIDTH
        backs_text = (line[0] < right and line[2] > left and top < (line[1] + line[3]) / 2 < bottom for line in lines)
        if not is_rule and (is_curve or not any(backs_text)):
            share += (right - left) * (bottom - top)
    return share >= _FIGURE_SHARE or curves >= _FIGURE_CURVES


def _place_of(page: Any, item: Any) -> Edges:
    bounds, outer = item.get_bounds(), item.container
    while outer:
        bounds, outer = outer.get_matrix().on_rect(*bounds), outer.container
    return _as_shown(page, [bounds])


def _lines(page: Any, text: Any) -> Iterator[tuple[Edges, str, int]]:
    """Yields each line that is shown, with the clockwise turn that would set it upright."""
    codes = (pdfium.FPDFText_GetUnicode(text, index) for index in range(text.count_chars()))
    # PDFium writes a hyphen that ends a line as U+0002, and goes on with the next line.
    for line in re.finditer(r"[^\s\x02][^\r\n\x02]*\x02?", "".join(chr(min(code, sys.maxunicode)) for code in codes)):
        boxes = [text.get_rect(index) for index in range(text.count_rects(line.start(), len(line[0])))]
        if boxes and _is_shown(pdfium.FPDFText_GetTextObject(text, line.start())):
            angle = math.degrees(pdfium.FPDFText_GetCharAngle(text, line.start())) + page.get_rotation()
            yield _as_shown(page, boxes), line[0].replace("\x02", "-"), -90 * round(angle / 90) % 360


def _is_shown(run: Any) -> bool:
    """A searchable scan has its text behind the picture, where it is not meant to be seen."""
    return bool(pdfium.FPDFTextObj_GetTextRenderMode(run) != pdfium.FPDF_TEXTRENDERMODE_INVISIBLE)


def _as_shown(page: Any, boxes: list[Edges]) -> Edges:
    """Returns the rectangle around the boxes, in fractions of the page as it is shown: cropped, and perhaps turned."""
    lefts, bottoms, rights, tops = zip(*boxes, strict=True)
    x, y, corners = ctypes.c_int(), ctypes.c_int(), []
    for corner in ((min(lefts), min(bottoms)), (max(rights), max(tops))):
        pdfium.FPDF_PageToDevice(page, 0, 0, _STEPS, _STEPS, 0, *corner, x, y)
        corners.append((x.value / _STEPS, y.value / _STEPS))
    xs, ys = zip(*corners, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _missing_fonts(page: Any) -> tuple[str, ...]:
    """Names the fonts whose letters were left blank, because neither the file nor this machine has their shapes."""
    missing = set()
    with closing(page.get_textpage()) as text:
        for index in range(text.count_chars()):
            code = pdfium.FPDFText_GetUnicode(text, index)
            if not (127 < code <= sys.maxunicode and chr(code).isalnum()):  # PDFium has fonts of its own for ASCII.
                continue
            run = pdfium.FPDFText_GetTextObject(text, index)
            font = pdfium.FPDFTextObj_GetFont(run)
            is_borrowed = pdfium.FPDFFont_GetIsEmbedded(font) == 0
            if _is_shown(run) and is_borrowed and not pdfium.FPDFFont_GetGlyphPath(font, code, 1):
                name = ctypes.create_string_buffer(128)
                pdfium.FPDFFont_GetBaseFontName(font, name, len(name))
                missing.add(name.value.decode(errors="replace") or "(no name)")
    return tuple(sorted(missing))


_REQUESTS: dict[str, Callable[..., object]] = {each.__name__: each for each in (count, sizes, draw, extract, contents)}


def answer(data: bytes, name: str, *arguments: Any) -> object:
    """The file is opened anew each time, because an open document keeps all that its pages have loaded."""
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            return _REQUESTS[name](document, *arguments)
    except (pypdfium2.PdfiumError, ValueError, ZeroDivisionError) as error:
        return "needs a password" if "password" in str(error).lower() else "is truncated or corrupt"


def serve() -> None:
    file = b""
    while True:
        new_file, request = pickle.load(sys.stdin.buffer)
        file = file if new_file is None else new_file
        pickle.dump(answer(file, *request), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        serve()
