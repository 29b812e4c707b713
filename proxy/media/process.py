"""Runs a document's parser in a separate process, within limits. A small file can hang one, or fill the memory.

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

from proxy.core.memory import MIB
from proxy.media import interruption

_WATCH_INTERVAL = 0.01  # seconds


class Died(Exception):
    """The process ended before it answered, and not because of a limit."""


class TooSlow(Exception):
    """The process was killed when its time was up."""


class TooLarge(Exception):
    """The process was killed for the memory that it took."""


def command_for(script: str) -> tuple[str, ...]:
    """The command that runs a script of this folder, without putting the folder on its import path."""
    return sys.executable, "-P", str(Path(__file__).with_name(script))


class BoundedProcess:
    """Talks in pickles to one process, which starts with the first question. One thread at a time may use it."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._process: psutil.Popen | None = None

    @property
    def is_started(self) -> bool:
        return self._process is not None

    def ask(self, question: object, seconds: float, max_memory_mib: int) -> Any:
        interruption.check()
        try:
            self._process = self._process or psutil.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
            with self._within_limits(process := self._process, seconds, max_memory_mib * MIB):
                pickle.dump(question, process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.kill()
            raise Died from None

    def kill(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError, psutil.Error), process:
                process.kill()

    @contextmanager
    def _within_limits(self, process: psutil.Popen, seconds: float, max_bytes: int) -> Iterator[None]:
        """Kills the process if it takes too much time or memory, and raises the error that says which.

        The memory is watched, not capped by the system: where an allocation fails, PDFium can leave out a picture and
        report success.
        """
        deadline, is_done, exceeded = time.monotonic() + seconds, threading.Event(), list[type[Exception]]()

        def watch() -> None:
            with suppress(psutil.Error):
                while not exceeded and not is_done.wait(_WATCH_INTERVAL):
                    if process.memory_info().rss > max_bytes:
                        exceeded.append(TooLarge)
                    elif time.monotonic() > deadline:
                        exceeded.append(TooSlow)
                if exceeded:
                    process.kill()

        watcher = threading.Thread(target=watch, name="process-limits")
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
            if process.memory_info().rss > max_bytes / 2:
                self.kill()
