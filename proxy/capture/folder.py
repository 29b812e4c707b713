"""The folder of captures. Any number of workers can share it without a lock, since no file is ever written twice."""

import os
import re
import secrets
import shutil
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from proxy.core.memory import MIB

LEAST_BYTES = 1 << 16  # A smaller file counts as this much, which bounds the number of files.
_LEFT_FREE = 64 * MIB  # The disk may be the one that requests are spooled to.
_CHECKS_PER_LIMIT = 64  # A worker lists the folder again when it has written this fraction of the limit.
# A client chooses its request's id, so only a digest of it gets into a name. Files with other names are never touched.
_NAME = re.compile(r"\d{8}T\d{6}Z-(?P<id>[0-9a-f]{16})-(?P<owner>[0-9a-f]{16})-[0-9a-f]{8}\.(?:json|part)")


class Entry(NamedTuple):
    """One file in the folder."""

    written: float
    size: int
    path: Path
    owner: str  # This is a digest.


class Folder:
    """Every method blocks, and can raise an `OSError`."""

    def __init__(self, path: Path, most_mib: int, most_hours: float) -> None:
        self.path = path.expanduser()
        self._most_bytes, self._most_seconds = most_mib * MIB, most_hours * 3600
        self._unchecked_bytes = 0

    def find(self, request_id: str, owner: str | None = None) -> list[Entry]:
        """Returns the captures with this id, the newest last. Without an `owner`, it returns those of every key."""
        owners = "" if owner is None else _digest(owner)
        entries = self._entries(f"-{_digest(request_id)}-{owners}")
        return [entry for entry in entries if entry.path.suffix == ".json"]

    def has_expired(self, entry: Entry) -> bool:
        return entry.written < time.time() - self._most_seconds

    def add(self, request_id: str, owner: str, pieces: Iterable[bytes], size: int) -> None:
        """`size` is about that of the pieces. The file gets its name only when it is whole."""
        if size > self._most_bytes:
            raise OSError("a request is larger than --capture-mib")
        self._create()
        self._unchecked_bytes += max(size, LEAST_BYTES)
        if self._unchecked_bytes >= self._most_bytes / _CHECKS_PER_LIMIT:
            self.prune(room=max(size, LEAST_BYTES))
        if shutil.disk_usage(self.path).free < size + _LEFT_FREE:
            raise OSError("the disk is nearly full")
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        draft = self.path / f"{now}-{_digest(request_id)}-{_digest(owner)}-{secrets.token_hex(4)}.part"
        try:
            with open(draft, "xb", opener=owner_only) as file:
                file.writelines(pieces)
            with suppress(FileNotFoundError):  # It took so long that another worker has pruned it as the oldest.
                draft.rename(draft.with_suffix(".json"))
        finally:
            draft.unlink(missing_ok=True)

    def _create(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        if not os.access(self.path, os.W_OK | os.X_OK):
            raise OSError("the folder is read-only")

    def prune(self, room: int = 0) -> None:
        """The key that holds the most loses its oldest first, so that one client cannot push out the others'."""
        self._create()
        self._unchecked_bytes = 0
        by_owner: defaultdict[str, deque[Entry]] = defaultdict(deque)
        held: Counter[str] = Counter()
        for entry in self._entries():
            if self.has_expired(entry):
                entry.path.unlink(missing_ok=True)
            else:
                by_owner[entry.owner].append(entry)
                held[entry.owner] += entry.size
        while held.total() > max(0, self._most_bytes - room):
            [(owner, _)] = held.most_common(1)
            oldest = by_owner[owner].popleft()
            oldest.path.unlink(missing_ok=True)
            held[owner] -= oldest.size

    def _entries(self, in_name: str = "") -> list[Entry]:
        entries = []
        with os.scandir(self.path) as files:
            for file in files:
                name = in_name in file.name and _NAME.fullmatch(file.name)
                if name and file.is_file(follow_symlinks=False):
                    with suppress(FileNotFoundError):  # Another worker has removed it.
                        status = file.stat()
                        size = max(status.st_size, LEAST_BYTES)
                        entries.append(Entry(status.st_mtime, size, Path(file), name["owner"]))
        return sorted(entries)


def owner_only(path: str, flags: int) -> int:
    """An `opener` for `open`, which creates a file that only its owner can read."""
    return os.open(path, flags, 0o600)


def _digest(text: str) -> str:
    return blake3(text.encode(errors="replace"), derive_key_context="vlm-proxy capture").hexdigest(8)
