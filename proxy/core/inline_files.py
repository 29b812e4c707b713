"""Files inside JSON. They are held as bytes, and are base64 only on the wire.

As strings, each would be copied, checked and escaped whole several times, with the event loop waiting.
"""

import binascii
import re
import secrets
from collections.abc import Iterable, Iterator
from typing import Any

import pybase64
from pydantic_core import to_json

PIECE = 1 << 18  # This many bytes are sent at a time. Base64 needs a multiple of four.
_HEADER = re.compile(rb"data:([\w/+.-]{1,100});base64,")
_GAP = secrets.token_hex(16)  # It never leaves the process, so no request can hold it.


class InlineFile:
    """A data URL, or without a type bare base64. Several files are the frames of a clip, with commas between.

    It is no dataclass, since `to_json` would write one out by itself.
    """

    __slots__ = ("files", "mime")

    def __init__(self, mime: str | None, *files: bytes) -> None:
        self.mime, self.files = mime, files

    @classmethod
    def read(cls, text: bytes) -> "InlineFile | None":
        """Parses a data URL or bare base64. Returns None unless writing it back would give exactly the same text."""
        header = _HEADER.match(text)
        try:
            data = pybase64.b64decode(memoryview(text)[header.end() if header else 0 :], validate=True)
        except binascii.Error:
            return None
        inline = cls(header[1].decode() if header else None, data)
        # Decoders ignore the spare bits of the last character.
        ending = pybase64.b64encode(data[-(len(data) % 3 or 3) :])
        return inline if len(inline) == len(text) and text.endswith(ending) else None

    @property
    def header(self) -> str:
        return f"data:{self.mime};base64," if self.mime else ""

    def __len__(self) -> int:
        """Returns the length of the encoded text, without encoding it."""
        return len(self.header) + sum(-(-len(file) // 3) * 4 + 1 for file in self.files) - 1

    def __iter__(self) -> Iterator[bytes]:
        """Yields the encoded text in chunks."""
        step = PIECE // 4 * 3
        for number, file in enumerate(self.files):
            yield b"," if number else self.header.encode()
            for start in range(0, len(file), step):
                yield pybase64.b64encode(memoryview(file)[start : start + step])

    def __str__(self) -> str:
        return b"".join(self).decode()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InlineFile) and (self.mime, self.files) == (other.mime, other.files)


JsonSegments = list[bytes | InlineFile]


def to_json_segments(value: Any) -> JsonSegments:
    """Serializes the value, but leaves each `InlineFile` as a segment that is encoded only when it is sent."""
    files: list[InlineFile] = []

    def set_aside(file: InlineFile) -> str:
        files.append(file)
        return _GAP

    written = to_json(value, fallback=set_aside)
    if not files:
        return [written]
    first, *rest = written.split(_GAP.encode())
    segments: JsonSegments = [first]
    for file, after in zip(files, rest, strict=True):
        segments += [file, after]
    return segments


def pieces(segments: Iterable[bytes | InlineFile]) -> Iterator[bytes]:
    """Yields the JSON text, at most `PIECE` bytes at a time."""
    for part in segments:
        yield from (
            part if isinstance(part, InlineFile) else (part[at : at + PIECE] for at in range(0, len(part), PIECE))
        )
