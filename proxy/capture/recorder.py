"""Chooses the requests to keep, and writes them from a thread. If that falls behind, captures are dropped."""

import logging
import queue
import threading
import time
import zlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from proxy.capture import files
from proxy.capture.files import SplitBody
from proxy.capture.folder import LEAST_BYTES, Folder
from proxy.core.conversation import Json
from proxy.core.fixes import FixCode
from proxy.core.memory import MIB
from proxy.observe.record import CLIENT_LEFT, Record
from proxy.observe.summary import summary_of
from proxy.reply.endings import Ending

log = logging.getLogger(__name__)
PRUNE_SECONDS = 60.0
MOST_REPLY_BYTES = 8 * MIB
_PACKED_BYTES = 1 << 14  # A stream is compressed in blocks of this size. Its events differ in little but their token.
_USUAL_FIXES = {FixCode.STOP_TOKENS_ADDED, FixCode.LOOP_GUARD_ADDED}  # Nearly every request gets these.


class KeptBody(NamedTuple):
    """A body that its request has finished with."""

    size: int
    load: Callable[[], SplitBody]  # It blocks.


@dataclass
class Draft:
    """What is gathered for a request while it is open."""

    record: Record
    owner: str
    keys: Collection[str]  # These must not get into the file.
    packed: list[bytes] = field(default_factory=list)
    unpacked: bytes = b""
    reply_size: int = 0
    reply_is_cut: bool = False


def is_worth_keeping(record: Record) -> bool:
    if record.status == 401:  # A stranger must not be able to write to the disk.
        return False
    is_changed = {*record.fixes, *record.would_fix} - _USUAL_FIXES
    is_refused = record.error or record.would_refuse or (record.status >= 400 and record.status != CLIENT_LEFT)
    is_doubted = record.has_bad_page or record.retries or record.ending not in (None, Ending.COMPLETE)
    return bool(is_changed or is_refused or is_doubted)


class Recorder:
    """Holds at most `memory` bytes of open replies, and as much again of captures to be written, or one large one."""

    def __init__(self, folder: Folder, memory: int) -> None:
        self.folder = folder
        self._memory = memory
        self._jobs: queue.SimpleQueue[tuple[Callable[[], None], int] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._keep_writing, name="capture", daemon=True)
        self._last_problem = ""
        # Each figure has only one thread that changes it: these the event loop, and those of the next line the writer.
        self._reply_bytes = self._queued_bytes = self._turned_away = 0
        self._done_bytes = self.written = self._failed = 0

    @property
    def dropped(self) -> int:
        return self._turned_away + self._failed

    @property
    def held_bytes(self) -> int:
        return self._reply_bytes + self._queued_bytes - self._done_bytes

    def start(self) -> None:
        self._thread.start()

    def close(self, timeout: float) -> None:
        self._jobs.put(None)
        self._thread.join(timeout)

    def add_reply(self, draft: Draft, piece: bytes, is_whole: bool) -> None:
        if draft.reply_is_cut:
            return
        room = MOST_REPLY_BYTES - draft.reply_size
        draft.unpacked += piece[:room]
        draft.reply_size += min(len(piece), room)
        draft.reply_is_cut = len(piece) > room
        if len(draft.unpacked) >= _PACKED_BYTES and not is_whole:
            draft.packed.append(zlib.compress(draft.unpacked, 1))
            draft.unpacked = b""
            self._reply_bytes += len(draft.packed[-1])
            draft.reply_is_cut |= self._reply_bytes > self._memory

    def finish(self, draft: Draft, take_body: Callable[[], KeptBody | None]) -> None:
        """The request has ended. This never waits, and takes the body only if it is to be kept."""
        self._reply_bytes -= sum(map(len, draft.packed))
        if not (draft.record.received and is_worth_keeping(draft.record)):
            return
        body, waiting = take_body(), self._queued_bytes - self._done_bytes
        size = draft.reply_size + (body.size if body else 0) + LEAST_BYTES
        if body is None or (waiting and waiting + size > self._memory):
            self._turned_away += 1
            return
        draft.record.captured = True
        fields = {
            "time": datetime.now(UTC).isoformat(),
            "route": draft.record.route,
            "record": summary_of(draft.record),
        }
        self._queued_bytes += size
        self._jobs.put((partial(self._write, draft, fields, body), size))

    def _write(self, draft: Draft, fields: Json, body: KeptBody) -> None:
        reply = b"".join([*map(zlib.decompress, draft.packed), draft.unpacked]).decode(errors="replace")
        pieces = files.pieces(fields | {"reply": reply, "reply_is_cut": draft.reply_is_cut}, body.load(), draft.keys)
        self.folder.add(draft.record.request_id, draft.owner, pieces, body.size + draft.reply_size)

    def _keep_writing(self) -> None:
        pruned_at = -PRUNE_SECONDS
        while True:
            if time.monotonic() >= pruned_at + PRUNE_SECONDS:
                self._try(self.folder.prune)
                pruned_at = time.monotonic()
            if not self._write_next():
                return

    def _write_next(self) -> bool:
        """Returns False when the recorder has been closed."""
        try:
            job = self._jobs.get(timeout=PRUNE_SECONDS)
        except queue.Empty:
            return True
        if job:
            write, size = job
            if self._try(write):
                self.written, self._last_problem = self.written + 1, ""
            else:
                self._failed += 1
            self._done_bytes += size
        return job is not None

    def _try(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except Exception as error:  # The thread must outlive any fault. Only an OSError is sure to quote no request.
            problem = (error.strerror or str(error)) if isinstance(error, OSError) else type(error).__name__
            if problem != self._last_problem:
                log.warning("Requests are not captured in %s: %s. Check --capture.", self.folder.path, problem)
            self._last_problem = problem
            return False
        return True
