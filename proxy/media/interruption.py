"""Stops long work on a worker thread. A thread cannot be killed, so the work calls `check` between its steps."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from proxy.core.errors import ErrorCode, ProxyError

VIDEO_SECONDS = 300.0  # It is processor time, so that a busy machine does not make a video fail.
_current = threading.local()


class Abandoned(BaseException):
    """Nobody waits for the result. Like `CancelledError`, it passes the handlers for a decoder's errors."""


@contextmanager
def watching(is_abandoned: threading.Event) -> Iterator[None]:
    """Wraps one job on its thread."""
    _current.job = (is_abandoned, time.thread_time() + VIDEO_SECONDS)
    try:
        check()
        yield
    finally:
        del _current.job


def check() -> None:
    if not hasattr(_current, "job"):
        return
    is_abandoned, deadline = _current.job
    if is_abandoned.is_set():
        raise Abandoned
    if time.thread_time() > deadline:
        message = f"The file takes more than {VIDEO_SECONDS:g} s to convert. Send a shorter or smaller one."
        raise ProxyError(ErrorCode.INVALID_MEDIA, message)
