"""Moves a request from memory to disk while an engine works on it, since only a retry would need it again."""

import asyncio
import logging
import pickle
import shutil
import tempfile
from typing import IO, Generic, TypeVar

from proxy.core.memory import MIB, Reservation
from proxy.media.request import RequestMedia
from proxy.sanitize.engine_call import EngineCall

log = logging.getLogger(__name__)
T = TypeVar("T")
_LEFT_FREE = 64 * MIB  # The workers' metrics and the models' files live in the same folder.


class Spool:
    """Temporary files within a limit on their size. They have no name, so they end with the process."""

    def __init__(self, limit: int) -> None:
        self.used = 0
        self._limit = limit
        self._is_failing = False

    async def write(self, value: object, size: int) -> IO[bytes] | None:
        """Returns None if there is no room for `size` bytes. Otherwise the caller must `discard` the file."""
        if self.used + size > self._limit:
            return None
        self.used += size
        try:
            file = await asyncio.to_thread(_pickled, value, size)
        except OSError as error:
            self.used -= size
            if not self._is_failing:
                log.warning("Requests stay in memory, because the temporary folder cannot be written: %s", error)
            self._is_failing = True
            return None
        self._is_failing = False
        return file

    def discard(self, file: IO[bytes], size: int) -> None:
        file.close()
        self.used -= size


class HeldRequest(Generic[T]):
    """A request, and what has been made of it. Once it is `set_aside`, a shortage of memory can drop all of that.

    Memory is freed only if nothing else refers to the request, so no caller may keep it in a variable across a wait.
    Without a `spool`, the request is its caller's and stays in memory.
    """

    def __init__(self, request: T, reservation: Reservation, spool: Spool | None = None) -> None:
        self.media: RequestMedia | None = None
        self.call: EngineCall | None = None
        self._request: T | None = request
        self._reservation = reservation
        self._size = reservation.held
        self._spool = spool
        self._file: IO[bytes] | None = None
        self._writing: asyncio.Task[None] | None = None
        self._is_aside = self._is_closed = False

    @property
    def size(self) -> int:
        """The bytes that spooling would free."""
        return self._reservation.held if self._spool else 0

    async def get(self) -> T:
        """The request, which then stays in memory until it is set aside again."""
        self._is_aside = False
        self._reservation.mark_busy()
        if self._request is None:
            assert self._file
            await self._reservation.add(self._size)
            self._file.seek(0)
            request: T = await asyncio.to_thread(pickle.load, self._file)
            self._request = request
        return self._request

    def set_aside(self) -> None:
        if self.size:
            self._is_aside = True
            self._reservation.mark_idle(self._give_back)

    def close(self) -> None:
        self._is_closed = True
        if self._spool:
            self._drop()
            if self._file:
                self._spool.discard(self._file, self._size)
                self._file = None

    def _give_back(self) -> None:
        if not self._writing or self._writing.done():
            self._writing = asyncio.create_task(self._move_to_disk())

    async def _move_to_disk(self) -> None:
        assert self._spool
        if self._is_aside and not self._file:
            self._file = await self._spool.write(self._request, self._size)
        # The engine may have answered while the file was written.
        if self._is_closed:
            self.close()
        elif self._is_aside and self._file:
            self._drop()

    def _drop(self) -> None:
        self._request = self.media = self.call = None
        self._is_aside = False
        self._reservation.release()


def _pickled(value: object, size: int) -> IO[bytes]:
    if shutil.disk_usage(tempfile.gettempdir()).free < size + _LEFT_FREE:
        raise OSError("it is nearly full")
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it outlives the function)
    pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
    file.flush()
    return file
