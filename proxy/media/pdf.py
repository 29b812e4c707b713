"""Renders PDF pages in a separate process, since PDFium is not thread-safe and a small file can hang it."""

import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from PIL import Image

from proxy.core.conversation import EncodedImage, Size
from proxy.core.errors import ErrorCode, ProxyError
from proxy.media import render

PAGE_TIMEOUT = 10.0  # seconds for one page
_PIXELS_PER_POINT = 150 / 72
_LARGEST = Size(2560, 2560)
_LARGEST_ROLL = Size(1280, 12800)  # A receipt, or a web page saved as one sheet, keeps enough width to be sliced.


class _NoAnswer(Exception):
    """The process was too slow, or died. A busy machine can cause that, so unlike a `ProxyError` it is not cached."""


@contextmanager
def refusing_timeouts() -> Iterator[None]:
    """Wraps the wait for a job that uses a `PdfReader`, outside of the cache."""
    try:
        yield
    except _NoAnswer:
        raise ProxyError(ErrorCode.INVALID_MEDIA, f"The PDF could not be drawn within {PAGE_TIMEOUT:g} s.") from None


class PdfReader:
    """Talks to the PDF process, which starts with the first PDF. Only one thread may use a reader."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._last_sent: bytes | None = None  # The process keeps the file with this digest, for its next page.

    def page_count(self, data: bytes, digest: bytes) -> int:
        return int(self._call(data, digest, "count"))

    def page_sizes(self, data: bytes, digest: bytes, indexes: Sequence[int]) -> list[Size]:
        return [_in_pixels(*points) for points in self._call(data, digest, "sizes", indexes)]

    def draw(self, page: EncodedImage, size: Size) -> tuple[Image.Image, tuple[str, ...]]:
        """Returns the page's pixels, and the names of the fonts whose text was left blank."""
        longest = max(*size, *_LARGEST)
        drawn, pixels, missing_fonts = self._call(page.data, page.digest, "draw", page.page, tuple(size), longest)
        return render.resize(Image.frombytes("RGB", drawn, pixels), size), missing_fonts

    def close(self) -> None:
        process = self._process
        if process:
            self._process = None
            with suppress(OSError), process:
                process.kill()

    def _call(self, data: bytes, digest: bytes, *request: object) -> Any:
        if not self._process or self._process.poll() is not None:
            command = [sys.executable, "-P", str(Path(__file__).with_name("pdf_process.py"))]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            self._last_sent = None
        process = self._process
        assert process.stdin
        assert process.stdout
        deadline = threading.Timer(PAGE_TIMEOUT, process.kill)
        deadline.start()
        try:
            pickle.dump((None if digest == self._last_sent else data, request), process.stdin)
            process.stdin.flush()
            self._last_sent = digest
            answer = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.close()
            raise _NoAnswer from None
        finally:
            deadline.cancel()
        if isinstance(answer, str):
            raise ProxyError(ErrorCode.INVALID_MEDIA, f"The PDF {answer}.")
        return answer


def _in_pixels(width: float, height: float) -> Size:
    size = Size(max(1, round(width * _PIXELS_PER_POINT)), max(1, round(height * _PIXELS_PER_POINT)))
    return size.fitted_in(_LARGEST_ROLL if size.height >= 4 * size.width else _LARGEST)
