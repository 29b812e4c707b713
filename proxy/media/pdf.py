"""Renders PDF pages in a separate process, since PDFium is not thread-safe and a small file can hang it."""

import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from proxy.core.conversation import Size
from proxy.core.errors import ErrorCode, ProxyError

PAGE_TIMEOUT = 10.0  # seconds for one page
_PIXELS_PER_POINT = 150 / 72
_LARGEST = Size(2560, 2560)


class PdfReader:
    """Talks to the PDF process, which starts with the first PDF. Only one thread may use a reader."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def page_sizes(self, data: bytes, max_pages: int) -> list[Size]:
        count, points = self._call("sizes", data, max_pages)
        if count > max_pages:
            message = f"The PDF has {count} pages; the limit is {max_pages} (--max-pdf-pages). Send fewer."
            raise ProxyError(ErrorCode.TOO_MANY_IMAGES, message)
        return [
            Size(*(max(1, round(side * _PIXELS_PER_POINT)) for side in page)).fitted_in(_LARGEST) for page in points
        ]

    def draw(self, data: bytes, number: int, size: Size) -> Image.Image:
        drawn, pixels = self._call("draw", data, number, tuple(size), max(*size, *_LARGEST))
        return Image.frombytes("RGB", drawn, pixels).resize(size, Image.Resampling.LANCZOS)

    def close(self) -> None:
        process = self._process
        if process:
            self._process = None
            with suppress(OSError), process:
                process.kill()

    def _call(self, *request: object) -> Any:
        if not self._process or self._process.poll() is not None:
            command = [sys.executable, "-P", str(Path(__file__).with_name("pdf_process.py"))]
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        process = self._process
        assert process.stdin
        assert process.stdout
        deadline = threading.Timer(PAGE_TIMEOUT, process.kill)
        deadline.start()
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.close()
            answer = f"could not be drawn within {PAGE_TIMEOUT:g} s"
        finally:
            deadline.cancel()
        if isinstance(answer, str):
            raise ProxyError(ErrorCode.INVALID_MEDIA, f"The PDF {answer}.")
        return answer
