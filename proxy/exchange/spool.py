"""Temporary files for the bodies of requests that engines are working on."""

import asyncio
import logging
import shutil
import tempfile
from collections.abc import Iterable
from typing import IO

from proxy.core.memory import MIB

log = logging.getLogger(__name__)
_LEFT_FREE = 64 * MIB  # The workers' metrics and the models' files live in the same folder.


class Spool:
    """Keeps the files within a limit on their size. They have no name, so they end with the process."""

    def __init__(self, limit: int) -> None:
        self.used = 0
        self._limit = limit
        self._is_failing = False

    async def write(self, pieces: Iterable[bytes | memoryview], size: int) -> IO[bytes] | None:
        """Returns None if there is no room for `size` bytes. Otherwise the caller must `release` them."""
        if self.used + size > self._limit:
            return None
        self.used += size
        file = None
        try:
            file = await asyncio.to_thread(_written, pieces, size)
        except OSError as error:
            if not self._is_failing:
                log.warning("Requests stay in memory, because the temporary folder cannot be written: %s", error)
        finally:
            self.used -= 0 if file else size
        self._is_failing = file is None
        return file

    def release(self, size: int) -> None:
        self.used -= size


def _written(pieces: Iterable[bytes | memoryview], size: int) -> IO[bytes]:
    if shutil.disk_usage(tempfile.gettempdir()).free < size + _LEFT_FREE:
        raise OSError("it is nearly full")
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it outlives the function)
    file.writelines(pieces)
    file.flush()
    return file
