"""The process that `pdf.py` starts. It answers pickled requests until its input ends; a string means a failure."""

import ctypes
import pickle
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import pypdfium2
from pypdfium2 import raw as pdfium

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
            # A searchable scan has its text behind the picture, where it is not meant to be seen.
            is_visible = pdfium.FPDFTextObj_GetTextRenderMode(run) != pdfium.FPDF_TEXTRENDERMODE_INVISIBLE
            is_borrowed = pdfium.FPDFFont_GetIsEmbedded(font) == 0
            if is_visible and is_borrowed and not pdfium.FPDFFont_GetGlyphPath(font, code, 1):
                name = ctypes.create_string_buffer(128)
                pdfium.FPDFFont_GetBaseFontName(font, name, len(name))
                missing.add(name.value.decode(errors="replace") or "(no name)")
    return tuple(sorted(missing))


_REQUESTS: dict[str, Callable[..., object]] = {"count": count, "sizes": sizes, "draw": draw}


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
