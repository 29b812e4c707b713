"""Takes the files out of a body while it arrives, so that what is left to parse is small.

Any long run of base64 between two quotes is decoded, and a random sentinel takes its place. That needs no knowledge of
JSON or of a format, so it is only a guess. Unless every sentinel turns out to be the source of a media part,
`body.py` has the body put back together, and parses it whole.
"""

import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from proxy.core.conversation import Conversation, Part, Source, UninspectedMedia, Visual
from proxy.core.inline_files import InlineFile

SHORTEST = 4096  # characters
_SMALLEST_PIECE = 1024  # bytes
_JOINED = re.compile(r"data:(?P<mime>[\w/+.-]{1,100});base64,(?P<data>[0-9a-f]{32})", re.ASCII)


class _Extracted(NamedTuple):
    at: int
    sentinel: str
    file: InlineFile


class Received:
    """A body that is arriving: its JSON with sentinels, and the files that they stand for."""

    def __init__(self, extracts: bool = True) -> None:
        self.json = bytearray()
        self.extracted: list[_Extracted] = []
        self._extracts = extracts
        self._run: list[bytes] = []  # what has come since the last quote

    @classmethod
    def of(cls, pieces: Iterable[bytes], extracts: bool = True) -> "Received":
        """Returns a body that has arrived whole."""
        received = cls(extracts)
        for piece in pieces:
            received.add(piece)
        received.end_run()
        return received

    def add(self, piece: bytes) -> None:
        if not self._extracts:
            self.json += piece
            return
        start = 0
        while (quote := piece.find(b'"', start)) >= 0:
            self._run.append(piece[start:quote])
            self.end_run()
            start = piece.rfind(b'"', quote, quote + SHORTEST) + 1  # no long run lies between the two
            self.json += piece[quote:start]
        # An object for each piece of a trickle would take many times what the client is charged.
        small = self._run.pop() if self._run and len(self._run[-1]) < _SMALLEST_PIECE else b""
        self._run.append(small + piece[start:])
        if _is_text(self._run[-1]):  # Joining all of a long text at its end would hold up the event loop.
            self.json += b"".join(self._run)
            self._run = []

    def end_run(self) -> None:
        """Extracts the run of bytes that a quote or the end of the body has ended, if it is a file."""
        run, self._run = b"".join(self._run), []
        if len(run) >= SHORTEST and (file := InlineFile.read(run)):
            self.extracted.append(_Extracted(len(self.json), file.header + secrets.token_hex(16), file))
            run = self.extracted[-1].sentinel.encode()
        self.json += run

    def pieces(self) -> Iterator[bytes | memoryview]:
        """Yields the bytes that came."""
        start = 0
        for at, sentinel, file in self.extracted:
            yield memoryview(self.json)[start:at]
            yield from file
            start = at + len(sentinel)
        yield memoryview(self.json)[start:]

    def restore(self) -> None:
        """Makes `json` the bytes that came."""
        whole = bytearray()
        for piece in self.pieces():
            whole += piece
        self.json, self.extracted = whole, []

    def attach_media(self, parsed: Conversation) -> Conversation | None:
        """Puts each file where its sentinel is. Returns None if a sentinel is anything but a media part's source."""
        left: dict[str, InlineFile] = {sentinel: file for _, sentinel, file in self.extracted}

        def filled(source: Source) -> Source:
            if not isinstance(source, str):
                return source
            # Anthropic's format has the type beside bare base64, and its parser joins the two into a data URL.
            if (joined := _JOINED.fullmatch(source)) and joined["data"] in left:
                return InlineFile(joined["mime"], *left.pop(joined["data"]).files)
            return left.pop(source, source)

        def with_files(part: Part) -> Part:
            if isinstance(part, Visual):
                return replace(part, sources=tuple(map(filled, part.sources)))
            return replace(part, url=filled(part.url)) if isinstance(part, UninspectedMedia) else part

        messages = tuple(message.with_parts(map(with_files, message.parts)) for message in parsed.messages)
        return None if left else replace(parsed, messages=messages)


def _is_text(piece: bytes) -> bool:
    """A quick test that no piece of a file passes, and nearly every piece of text does."""
    return b" " in piece or b"\\" in piece or not piece.isascii()
