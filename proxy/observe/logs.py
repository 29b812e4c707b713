"""Plain lines for people on stderr, and one JSON line per request on stdout. A stalled reader holds up nothing."""

import logging
import os
import sys
import threading
import time
from collections import deque
from datetime import UTC, datetime
from typing import Any, TextIO

from pydantic_core import to_json

log = logging.getLogger(__name__)
MOST_WAITING = 10_000  # lines
_ATOMIC_BYTES = 4096  # A pipe takes this much in one piece, so the lines of several workers do not mix.
_GATHERING_SECONDS = 0.02  # Waking a thread for every line would cost more than the line.

CONFIGURATION = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)-7s %(message)s", "datefmt": "%H:%M:%S"}},
    "handlers": {"people": {"()": f"{__name__}.StderrHandler", "formatter": "plain"}},
    "loggers": {name: {"handlers": ["people"], "level": "INFO", "propagate": False} for name in ("proxy", "uvicorn")},
}


class LineWriter:
    """Writes lines from a thread of its own. Those that find the queue full, or cannot be written, are dropped."""

    def __init__(self, stream: TextIO, pause: float = 0) -> None:
        """After writing, it lets lines gather for `pause` seconds."""
        self._pause = pause
        # The stream's own buffer is bypassed, since a thread that is stuck with its lock would keep Python from ending.
        self._descriptor = stream.fileno()
        self._lines: deque[bytes] = deque()
        self._has_lines = threading.Event()
        self._written = threading.Condition()
        self._taken = self._done = 0
        self._turned_away = self._failed = 0  # Each has only one thread that changes it.
        threading.Thread(target=self._keep_writing, name="log", daemon=True).start()

    @property
    def dropped(self) -> int:
        return self._turned_away + self._failed

    @property
    def is_idle(self) -> bool:
        return self._done == self._taken

    def write(self, line: bytes) -> None:
        if len(self._lines) >= MOST_WAITING:
            self._turned_away += 1
            return
        self._taken += 1
        self._lines.append(line)
        if not self._has_lines.is_set():
            self._has_lines.set()

    def flush(self, timeout: float) -> None:
        with self._written:
            self._written.wait_for(lambda: self.is_idle, timeout)

    def _keep_writing(self) -> None:
        while self._has_lines.wait():
            self._has_lines.clear()
            while self._lines:
                self._write_some()
            with self._written:
                self._written.notify_all()
            time.sleep(self._pause)

    def _write_some(self) -> None:
        data, count = self._lines.popleft(), 1
        while self._lines and len(data) + len(self._lines[0]) <= _ATOMIC_BYTES:
            data, count = data + self._lines.popleft(), count + 1
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError:
            self._failed += count
        self._done += count


class StderrHandler(logging.Handler):
    """Waits a moment for each message, which may be the process's last, unless an earlier one is still unwritten."""

    def __init__(self) -> None:
        super().__init__()
        self._writer = LineWriter(sys.stderr)

    def emit(self, record: logging.LogRecord) -> None:
        is_keeping_up = self._writer.is_idle
        self._writer.write(self.format(record).encode(errors="backslashreplace") + b"\n")
        if is_keeping_up:
            self._writer.flush(0.2)


class RequestLog:
    """Writes one JSON line for each request. It bypasses `logging`, which would only cost time here."""

    def __init__(self, stream: TextIO) -> None:
        self.writer = LineWriter(stream, _GATHERING_SECONDS)
        self._has_warned = False

    def write(self, summary: dict[str, Any]) -> None:
        self.writer.write(to_json({"time": datetime.now(UTC), **summary}) + b"\n")
        if not self._has_warned and self.writer.dropped:
            self._has_warned = True
            log.warning("The request log cannot be written, or is not being read. Lines are being dropped.")
