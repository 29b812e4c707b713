"""How a worker's memory is managed."""

import ctypes
import os
import platform

from proxy.core.memory import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
_OPTIONS = {
    _M_TRIM_THRESHOLD: 128 * MIB,
    _M_MMAP_THRESHOLD: 32 * MIB,  # its largest value
    _M_ARENA_MAX: 2,  # Otherwise each thread would keep that much for itself.
}


def keep_freed_memory() -> None:
    """glibc hands a request's megabytes back at once, and faulting them in again costs more than decoding them.

    An operator who tunes the allocator has the last word.
    """
    tuned = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not tuned:
        for option, value in _OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)
