"""Draws PDF pages in a separate process. PDFium is not thread-safe, and a small file can hang it or fill the memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from proxy.core.conversation import EncodedImage, Size
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.page_content import TextLayer
from proxy.media import process, render, text_layer

PAGE_TIMEOUT = 10.0  # seconds for one page
_COMMAND = process.command_for("pdf_process.py")
_TRIES = 2


class PdfReader:
    """Talks to one PDF process, which starts with the first PDF. One thread at a time may use a reader."""

    max_memory_mib: int  # It is set before each job, since a reload can change it.

    def __init__(self) -> None:
        self._process = process.BoundedProcess(_COMMAND)
        self._last_sent: bytes | None = None  # The process keeps the file with this digest, for its next page.

    def page_count(self, data: bytes | Path, digest: bytes) -> int:
        return int(self._call(data, digest, "The PDF", "count"))

    def page_sizes(self, data: bytes, digest: bytes, indexes: Sequence[int]) -> list[Size]:
        """Returns the sizes of pages whose contents are not known yet. That is quick, even for a thousand."""
        return [text_layer.in_pixels(*points) for points in self._call(data, digest, "The PDF", "sizes", indexes)]

    def text_layer(self, page: EncodedImage) -> TextLayer:
        subject = f"Page {page.page_number} of the PDF"
        return text_layer.of(*self._call(page.data, page.digest, subject, "contents", page.page))

    def draw(self, page: EncodedImage, size: Size) -> tuple[Image.Image, tuple[str, ...]]:
        """Returns the page's pixels, and the names of the fonts whose text was left blank."""
        subject, longest = f"Page {page.page_number} of the PDF", max(*size, *text_layer.LARGEST)
        drawn, pixels, fonts = self._call(page.data, page.digest, subject, "draw", page.page, tuple(size), longest)
        return render.resize(Image.frombytes("RGB", drawn, pixels), size), fonts

    def extract(self, data: bytes | Path, digest: bytes, index: int) -> bytes:
        """Returns one page as a PDF of its own. A file that is given by its path is never held in memory whole."""
        return bytes(self._call(data, digest, f"Page {index + 1} of the PDF", "extract", index))

    def kill(self) -> None:
        self._process.kill()

    def _call(self, data: bytes | Path, digest: bytes, subject: str, *request: object) -> Any:
        """A process that dies for no reason of ours, as when the system is short of memory, is replaced."""
        for _ in range(_TRIES):
            file = None if self._process.is_started and digest == self._last_sent else data
            try:
                answer = self._process.ask((file, request), PAGE_TIMEOUT, self.max_memory_mib)
            except process.Died:
                continue
            except process.TooLarge:
                raise _too_much_memory(subject, self.max_memory_mib) from None
            except process.TooSlow:
                raise _too_slow(subject) from None
            self._last_sent = digest
            if isinstance(answer, str):
                raise ProxyError(ErrorCode.INVALID_MEDIA, f"The PDF {answer}.")
            return answer
        message = "The process that draws PDFs stopped twice before it answered. Retry shortly."
        raise ProxyError(ErrorCode.OVERLOADED, message, is_transient=True)


def _too_much_memory(subject: str, limit: int) -> ProxyError:
    message = f"{subject} takes more than {limit} MiB to draw (--max-pdf-memory-mib). Send it as an image."
    return ProxyError(ErrorCode.IMAGE_TOO_LARGE, message, is_by_setting=True)


def _too_slow(subject: str) -> ProxyError:
    """A busy machine can cause this too, so the error is transient."""
    message = f"{subject} could not be drawn within {PAGE_TIMEOUT:g} s."
    return ProxyError(ErrorCode.INVALID_MEDIA, message, is_transient=True)
