"""Draws PDF pages in a separate process. PDFium is not thread-safe, and a small file can hang it or fill the memory.

The process is started by its path. `multiprocessing`, and the pools that are built on it, would run the main script of
a program that uses this library a second time.
"""

import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from PIL import Image

from proxy.core.conversation import EncodedImage, Size
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.memory import MIB
from proxy.core.page_content import TextLayer
from proxy.media import interruption, render, text_layer

PAGE_TIMEOUT = 10.0  # seconds for one page
_COMMAND = (sys.executable, "-P", str(Path(__file__).with_name("pdf_process.py")))
_TRIES = 2
_WATCH_INTERVAL = 0.01  # seconds


class PdfReader:
    """Talks to one PDF process, which starts with the first PDF. One thread at a time may use a reader."""

    max_memory_mib: int  # It is set before each job, since a reload can change it.

    def __init__(self) -> None:
        self._process: psutil.Popen | None = None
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
        process, self._process, self._last_sent = self._process, None, None
        if process:
            with suppress(OSError, psutil.Error), process:
                process.kill()

    def _call(self, data: bytes | Path, digest: bytes, subject: str, *request: object) -> Any:
        """A process that dies for no reason of ours, as when the system is short of memory, is replaced."""
        for _ in range(_TRIES):
            interruption.check()
            try:
                self._process = self._process or psutil.Popen(
                    _COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
                )
                with self._within_limits(process := self._process, subject):
                    pickle.dump((None if digest == self._last_sent else data, request), process.stdin)
                    process.stdin.flush()
                    self._last_sent = digest
                    answer = pickle.load(process.stdout)
            except (OSError, EOFError, ValueError, pickle.UnpicklingError):
                self.kill()
                continue
            if isinstance(answer, str):
                raise ProxyError(ErrorCode.INVALID_MEDIA, f"The PDF {answer}.")
            return answer
        message = "The process that draws PDFs stopped twice before it answered. Retry shortly."
        raise ProxyError(ErrorCode.OVERLOADED, message, is_transient=True)

    @contextmanager
    def _within_limits(self, process: psutil.Popen, subject: str) -> Iterator[None]:
        """Kills the process if it takes too much time or memory, and raises the error that says which.

        The memory is watched, not capped by the system: where an allocation fails, PDFium can leave out a picture and
        report success.
        """
        deadline, is_done, exceeded = time.monotonic() + PAGE_TIMEOUT, threading.Event(), list[ProxyError]()

        def watch() -> None:
            with suppress(psutil.Error):
                while not exceeded and not is_done.wait(_WATCH_INTERVAL):
                    if process.memory_info().rss > self.max_memory_mib * MIB:
                        exceeded.append(_too_much_memory(subject, self.max_memory_mib))
                    elif time.monotonic() > deadline:
                        exceeded.append(_too_slow(subject))
                if exceeded:
                    process.kill()

        watcher = threading.Thread(target=watch, name="pdf-limits")
        watcher.start()
        try:
            yield
        finally:
            is_done.set()
            watcher.join()
            if exceeded:
                self.kill()
                raise exceeded.pop() from None
        # Memory that the process has not handed back must not count against the next file.
        with suppress(psutil.Error):
            if process.memory_info().rss > self.max_memory_mib * MIB / 2:
                self.kill()


def _too_much_memory(subject: str, limit: int) -> ProxyError:
    message = f"{subject} takes more than {limit} MiB to draw (--max-pdf-memory-mib). Send it as an image."
    return ProxyError(ErrorCode.IMAGE_TOO_LARGE, message, is_by_setting=True)


def _too_slow(subject: str) -> ProxyError:
    """A busy machine can cause this too, so the error is transient."""
    message = f"{subject} could not be drawn within {PAGE_TIMEOUT:g} s."
    return ProxyError(ErrorCode.INVALID_MEDIA, message, is_transient=True)
