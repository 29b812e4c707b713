"""PDF pages as pictures."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from PIL import Image

from proxy.conversation import Size
from proxy.errors import ErrorCode, ProxyError

_PIXELS_PER_POINT = 150 / 72
_LARGEST = Size(2560, 2560)
_PDFIUM = threading.Lock()  # the library is not thread-safe, even across documents


def page_sizes(data: bytes, max_pages: int) -> list[Size]:
    with _opened(data) as document:
        if len(document) > max_pages:
            message = f"The PDF has {len(document)} pages; the limit is {max_pages} (--max-pdf-pages). Send fewer."
            raise ProxyError(ErrorCode.TOO_MANY_IMAGES, message)
        points = [document.get_page_size(page) for page in range(len(document))]
    return [Size(*(max(1, round(side * _PIXELS_PER_POINT)) for side in page)).fitted_in(_LARGEST) for page in points]


def draw(data: bytes, number: int, size: Size) -> Image.Image:
    with _opened(data) as document:
        document.init_forms()  # or filled-in fields stay blank
        with closing(document[number]) as page:
            width, height = page.get_size()
            scale = min(max(size.width / width, size.height / height), max(*size, *_LARGEST) / max(width, height))
            with closing(page.render(scale=scale)) as bitmap:
                image: Image.Image = bitmap.to_pil().convert("RGB")
    return image.resize(size, Image.Resampling.LANCZOS)


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    import pypdfium2

    with _PDFIUM:
        try:
            with closing(pypdfium2.PdfDocument(data)) as document:
                yield document
        except pypdfium2.PdfiumError as error:
            problem = "needs a password" if "password" in str(error).lower() else "is truncated or corrupt"
            raise ProxyError(ErrorCode.INVALID_MEDIA, f"The PDF {problem}.") from None
