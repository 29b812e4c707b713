"""Reads a file that a client names, if it lies in a folder that the operator has allowed. These functions block."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

from proxy.core.errors import ErrorCode, ProxyError

LONGEST_ADDRESS = 4096  # characters
_FILE_URL = re.compile(r"file:(?://(?:localhost)?)?(?P<path>/(?!/)[^?#]*).*", re.IGNORECASE | re.DOTALL)


def size_of(address: str, folders: Sequence[Path]) -> int:
    """`address` is a file: URL or an absolute path."""
    with _opened(address, folders) as file:
        return os.fstat(file.fileno()).st_size


def read(address: str, folders: Sequence[Path], size: int) -> bytes:
    with _opened(address, folders) as file:
        data = file.read(size + 1)
    if len(data) != size:
        raise _failed("it changed while it was being read")
    return data


@contextmanager
def _opened(address: str, folders: Sequence[Path]) -> Iterator[BinaryIO]:
    """Opens each step of the path without following links, so that a link made after the check leads nowhere."""
    folder, steps = _located(address, folders)
    with ExitStack() as stack:
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            for step in steps:  # Without O_NONBLOCK, opening a named pipe would wait for its writer.
                descriptor = os.open(step, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=descriptor)
                stack.callback(os.close, descriptor)
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise _failed("it is not a regular file")
            yield stack.enter_context(os.fdopen(descriptor, "rb", closefd=False))
        except OSError as error:
            raise _failed(str(error.strerror).lower()) from None


def _located(address: str, folders: Sequence[Path]) -> tuple[Path, tuple[str, ...]]:
    """Returns the allowed folder that really holds the file, and the names that lead from there to the file.

    A path that is outside as written is refused before it is looked up, so the answer tells nothing of what is there.
    """
    path = _path_in(address)
    real_folders = [Path(os.path.realpath(folder)) for folder in folders]
    if any(path.is_relative_to(os.path.normpath(folder.absolute())) for folder in (*folders, *real_folders)):
        try:
            real = Path(os.path.realpath(path))
        except (OSError, ValueError, RecursionError):
            raise _failed("its path cannot be followed") from None
        for folder in real_folders:
            if real.is_relative_to(folder):
                return folder, real.relative_to(folder).parts
    message = "The file is not in a folder that the proxy may read. Send the data inline, or see --allow-media-path."
    raise ProxyError(ErrorCode.MEDIA_URL_REFUSED, message, is_by_setting=True)


def _path_in(address: str) -> Path:
    """Decodes a URL's percent signs and takes out each "..", so that the path that is checked is the one opened."""
    url = _FILE_URL.fullmatch(address)
    if not url and not address.startswith("/"):
        message = "A file: URL must have an absolute path and no host, as in file:///data/photo.png."
        raise ProxyError(ErrorCode.MEDIA_URL_REFUSED, message)
    return Path(os.path.normpath(unquote(url["path"], errors="surrogateescape") if url else address))


def _failed(reason: str) -> ProxyError:
    return ProxyError(ErrorCode.MEDIA_FETCH_FAILED, f"The file could not be read: {reason}.")
