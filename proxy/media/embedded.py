"""Finds images that are written into a text as base64, bare or as data URLs."""

import binascii
import re
from collections.abc import Iterator
from typing import NamedTuple

import pybase64

from proxy.core.conversation import Size
from proxy.core.errors import ProxyError
from proxy.core.inline_files import InlineFile
from proxy.media import formats, probe

_OPENINGS = ("iVBORw0KGgo", "/9j/", r"\/9j\/", "R0lGOD", "UklGR")  # These begin a PNG, JPEG, GIF or WebP file.
_START = re.compile(
    r"data:image\\?/[\w.+-]{1,40};base64,|(?<![A-Za-z0-9+/])(?=" + "|".join(map(re.escape, _OPENINGS)) + ")"
)
_CLUES = (";base64,", *_OPENINGS)
_ESCAPES = {r"\/": "/", r"\u002B": "+", r"\u002b": "+", r"\u003D": "=", r"\u003d": "=", r"\r": "", r"\n": ""}
_DIGIT = "[A-Za-z0-9+/]"
_BREAK = r"(?:\r?\n|(?:\\r)?\\n)"
# MIME and the base64 command wrap at 76 columns, and OpenSSL at 64. JSON writers differ in what they escape.
_WRAPPED = rf"(?:(?:{_DIGIT}{{76}}|{_DIGIT}{{64}}){_BREAK}){{2,}}+(?:{_DIGIT}++=*+(?={_BREAK}|[\"']|\Z))?"
_DATA = re.compile(rf"{_WRAPPED}|(?:{_DIGIT}++|\\/|\\u002[Bb])++(?:=|\\u003[Dd]){{0,2}}")
_ENDINGS = {"PNG": b"IEND\xaeB`\x82", "JPEG": b"\xff\xd9", "GIF": b"\0;"}


class EmbeddedImage(NamedTuple):
    """An image, and the stretch of a text that spells it."""

    start: int
    end: int
    file: InlineFile
    size: Size
    is_cut_off: bool


def may_hold_image(text: str) -> bool:
    """Rules out most texts, many times faster than `find` does."""
    return any(clue in text for clue in _CLUES)


def find(text: str, shortest: int, max_megapixels: int) -> Iterator[EmbeddedImage]:
    """Yields each image of at least `shortest` characters whose header can be read."""
    position = 0
    while start := _START.search(text, position):
        encoded = _DATA.match(text, start.end())
        position = encoded.end() if encoded else start.end()
        if not encoded or len(encoded[0]) < shortest:
            continue
        try:
            data = _decoded(encoded[0])
            kind = formats.sniff(data)
            if kind in formats.IMAGES:
                size = probe.upright_size(data, kind, max_megapixels)
                is_cut_off = not data.endswith(_ENDINGS.get(kind, b""))
                yield EmbeddedImage(start.start(), position, InlineFile(formats.IMAGES[kind], data), size, is_cut_off)
        except (binascii.Error, ProxyError):
            continue  # It only looked like an image.


def _decoded(encoded: str) -> bytes:
    if "\\" in encoded:
        for escape, meaning in _ESCAPES.items():
            encoded = encoded.replace(escape, meaning)
    digits = encoded.replace("\r", "").replace("\n", "").rstrip("=")
    if len(digits) % 4 == 1:  # It was cut off in the middle of a byte.
        digits = digits[:-1]
    return pybase64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
