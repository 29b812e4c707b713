"""The process that `pdf.py` starts. It answers pickled requests until its input ends; a string means a failure."""

import pickle
import sys
from contextlib import closing, suppress
from typing import Any

import pypdfium2


def sizes(document: Any, max_pages: int) -> tuple[int, list[tuple[float, float]]]:
    return len(document), [document.get_page_size(page) for page in range(min(len(document), max_pages))]


def draw(document: Any, number: int, size: tuple[int, int], longest: int) -> tuple[tuple[int, int], bytes]:
    document.init_forms()  # Without this, filled-in fields stay blank.
    with closing(document[number]) as page:
        width, height = page.get_size()
        scale = min(max(size[0] / width, size[1] / height), longest / max(width, height))
        with closing(page.render(scale=scale)) as bitmap:
            image = bitmap.to_pil().convert("RGB")
    return image.size, image.tobytes()


def answer(name: str, data: bytes, *arguments: Any) -> object:
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            return sizes(document, *arguments) if name == "sizes" else draw(document, *arguments)
    except (pypdfium2.PdfiumError, ValueError, ZeroDivisionError) as error:
        return "needs a password" if "password" in str(error).lower() else "is truncated or corrupt"


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(answer(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
