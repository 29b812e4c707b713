"""The one owner of a request's content. An exchange reads it for each attempt, and keeps none of it."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any

from proxy.capture.files import SplitBody
from proxy.capture.recorder import KeptBody
from proxy.core.concurrency import in_thread_if
from proxy.core.conversation import Batch, Conversation
from proxy.core.errors import ProxyError
from proxy.core.fixes import Fix
from proxy.core.memory import MIB, Reservation
from proxy.exchange.context import RequestContext
from proxy.exchange.extraction import Received
from proxy.exchange.spool import Spool
from proxy.formats import Format, json_body
from proxy.media.request import RequestMedia
from proxy.settings.schema import Settings
from proxy.upstreams.client import Upload

IDLE_SECONDS = 0.5  # An engine that has had a request for this long is taken to be working on it.
# With more JSON than this, or more values in it, parsing could keep the event loop from other streams.
_BYTES_IN_PLACE, _VALUES_IN_PLACE = MIB, 2000


class Request:
    """A request that the proxy has made itself, such as one page. It stays in memory."""

    def __init__(self, parsed: Conversation | Batch | None) -> None:
        self.parsed = parsed
        first = parsed.items[0] if isinstance(parsed, Batch) else parsed
        self.model: Any = first and first.fields.get("model")
        self._media: RequestMedia | None = None

    async def read(self) -> Conversation | Batch:
        assert self.parsed
        return self.parsed

    def media(self, context: RequestContext) -> RequestMedia:
        """What one attempt has fetched is kept for the next, for as long as the request is in memory."""
        self._media = self._media or context.media.for_request(context.pool.settings, context.reservation)
        return self._media

    def with_same_media(self, other: Conversation) -> "Request":
        """Returns another request that fetches nothing again. A URL may give another picture each time."""
        request = Request(other)
        request._media = self._media
        return request

    def set_aside_after(self, upload: Upload) -> None:
        """Says that only a further attempt will need the request once this upload has been sent."""


class Body(Request):
    """What a client sent. If memory is short, it moves to disk while the engine works, and all else is dropped."""

    def __init__(self, wire: Format | None, settings: Settings, reservation: Reservation, spool: Spool) -> None:
        """`wire` is the format in which it is read. A body that is only passed on has none."""
        super().__init__(None)
        self._wire, self._settings, self._reservation, self._spool = wire, settings, reservation, spool
        self._document: _Document | None = None
        self._size = 0
        self._file: IO[bytes] | None = None
        self._spooling: asyncio.Task[None] | None = None
        self.unreadable: ProxyError | None = None  # A body that is passed on need not be JSON.
        self.is_wanted_at_end = False  # It may be captured.

    async def take(self, received: Received) -> None:
        """Takes the bytes over, and parses them as JSON."""
        depth = self._settings.max_json_depth
        self._document = await in_thread_if(len(received.json) > _BYTES_IN_PLACE, _Document, received, depth)
        self._size, self.unreadable = self._reservation.size, self._document.unreadable
        self.model = self._document.value.get("model") if isinstance(self._document.value, dict) else None

    async def read(self) -> Conversation | Batch:
        document = await self._load()
        if self.parsed is None:
            assert self._wire
            json = document.received.json
            is_large = len(json) > _BYTES_IN_PLACE or json_body.has_more_values(json, _VALUES_IN_PLACE)
            self.parsed = await in_thread_if(is_large, document.request, self._wire, self._settings)
        return self.parsed

    async def value(self) -> Any:
        """Returns the JSON. Once the request has been `read`, only the sources of its media can be missing from it."""
        return (await self._load()).value

    async def as_it_came(self) -> tuple[bytes, Any]:
        """Returns the bytes and the JSON, with every file in its place."""
        document = await self._load()
        document.put_files_back()
        return bytes(document.received.json), document.value

    def set_aside_after(self, upload: Upload) -> None:
        self._stop_spooling()
        if self._reservation.size:
            self._spooling = asyncio.create_task(self._move_to_disk(upload))

    def retire(self) -> None:
        """Says that no further call needs it. One that may be captured stays, but gives way if memory is short."""
        if not self.is_wanted_at_end:
            self.close()
            return
        self._stop_spooling()
        self.parsed = self._media = None
        self._spooling = asyncio.create_task(self._give_way())

    def hand_over(self) -> KeptBody | None:
        """Gives up the content, for a capture. Returns None if it is gone."""
        if self._document:
            return KeptBody(self._document.size, partial(_split, self._document.received, not self.unreadable))
        if file := self._file:
            self._file = None
            self._spool.release(self._size)
            return KeptBody(self._size, partial(_split_file, file, not self.unreadable))
        return None

    def close(self) -> None:
        self._stop_spooling()
        self._drop()
        if self._file:
            self._file.close()
            self._spool.release(self._size)
            self._file = None

    async def _load(self) -> "_Document":
        self._stop_spooling()
        if self._document is None:
            assert self._file
            await self._reservation.add(self._size)
            self._document = await asyncio.to_thread(_Document.from_file, self._file, self._settings.max_json_depth)
        return self._document

    async def _move_to_disk(self, upload: Upload) -> None:
        """The requests that this leaves in memory never take more than half of it."""
        await asyncio.sleep(IDLE_SECONDS)
        await upload.is_sent.wait()
        if not (self._document and self._reservation.is_memory_short):
            return
        self._file = self._file or await self._spool.write(self._document.received.pieces(), self._size)
        if self._file:
            self._drop()

    async def _give_way(self) -> None:
        if self._document and self._reservation.size and self._reservation.is_memory_short:
            self._file = self._file or await self._spool.write(self._document.received.pieces(), self._size)
            self._drop()

    def _stop_spooling(self) -> None:
        if self._spooling:
            self._spooling.cancel()
            self._spooling = None

    def _drop(self) -> None:
        self._document = self.parsed = self._media = None
        self._reservation.release()


class _Document:
    """A body as a JSON value: without its files where that gives the same result, and otherwise whole."""

    def __init__(self, received: Received, max_depth: int) -> None:
        self.received = received
        self._max_depth = max_depth
        self._parse()
        if self.unreadable:  # The message gives a position, which must be one in the client's own bytes.
            self.put_files_back()

    @classmethod
    def from_file(cls, file: IO[bytes], max_depth: int) -> "_Document":
        return cls(Received.of(_pieces_of(file), extracts=False), max_depth)

    @property
    def size(self) -> int:
        return len(self.received.json) + sum(len(each.file) for each in self.received.extracted)

    def put_files_back(self) -> None:
        if self.received.extracted:
            self.received.restore()
            self._parse()

    def request(self, wire: Format, settings: Settings) -> Conversation | Batch:
        if self.received.extracted:
            with suppress(ProxyError):  # A refusal, too, must rest on what the client sent.
                request = self._read(wire, settings)
                if isinstance(request, Conversation) and (complete := self.received.attach_media(request)):
                    return complete
            self.put_files_back()
        return self._read(wire, settings)

    def _read(self, wire: Format, settings: Settings) -> Conversation | Batch:
        if self.unreadable:
            raise self.unreadable
        return wire.read(self.value, settings, [*self._fixes])

    def _parse(self) -> None:
        self.value: Any = None
        self.unreadable: ProxyError | None = None
        self._fixes: list[Fix] = []
        try:
            self.value = json_body.parse(self.received.json, self._max_depth, self._fixes)
        except ProxyError as error:
            self.unreadable = error.without_frames()


def _pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, MIB), b"")


def _split(received: Received, is_json: bool) -> SplitBody:
    if is_json and not received.extracted:  # With its files in it, parsing it again would hold up the event loop.
        whole = received.json
        received = Received.of(bytes(whole[start : start + MIB]) for start in range(0, len(whole), MIB))
    return SplitBody(received.json, {each.sentinel: each.file for each in received.extracted}, is_json)


def _split_file(file: IO[bytes], is_json: bool) -> SplitBody:
    with file:
        return _split(Received.of(_pieces_of(file), extracts=is_json), is_json)
