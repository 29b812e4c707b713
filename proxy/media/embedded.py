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

# These begin a PNG, JPEG, GIF or WebP file.
_OPENINGS = ("iVBORw0KGgo", "/9j/", r"\/9j\/", "_9j_", "R0lGOD", "UklGR")
_CLUES = (";base64,", *_OPENINGS)
_BARE_START = r"(?:(?<![A-Za-z0-9+/])|(?<=\\n))(?=" + "|".join(map(re.escape, _OPENINGS)) + ")"
_START = re.compile(rf"data:image\\?/[\w.+-]{{1,40}};base64,|{_BARE_START}")

# JSON writers differ in what they escape, and JSON inside JSON has two backslashes.
_ESCAPES = {r"\u002B": "+", r"\u002b": "+", r"\u003D": "=", r"\u003d": "=", r"\r": "", r"\n": "", "\\": ""}
_PLAIN = "[A-Za-z0-9+/]"
_ESCAPED = r"\\/|\\u002[Bb]"
_PADDING = r"(?:=|\\u003[Dd]){0,2}"
_RUN = rf"(?:{_PLAIN}++|{_ESCAPED})++"
_URL_SAFE = r"[A-Za-z0-9]*+[_-][A-Za-z0-9_-]*+"
# MIME and the base64 command wrap at 76 columns, OpenSSL at 64 and Ruby at 60. The first form is only faster.
_LINE = rf"(?:{_PLAIN}{{60,76}}+|(?:{_PLAIN}|{_ESCAPED}){{60,76}}+)(?!{_PLAIN}|{_ESCAPED}|=|\\u003[Dd])"
_BREAK = r"(?:\r?\n|(?:\\{1,2}r)?\\{1,2}n)(?!iVBORw0KGgo|/9j/[24])"  # The next line may begin another file.
_WRAPPED = rf"(?P<lines>{_LINE}(?:{_BREAK}{_LINE})++)(?:{_BREAK}{_RUN}{_PADDING})?"
_DATA = re.compile(rf"{_WRAPPED}|(?:{_URL_SAFE}|{_RUN}){_PADDING}")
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
            position = _end_of(encoded)
            data = _decoded(text[encoded.start() : position])
            kind = formats.sniff(data)
            if kind in formats.IMAGES:
                size = probe.upright_size(data, kind, max_megapixels)
                file = InlineFile(formats.IMAGES[kind], data)
                yield EmbeddedImage(start.start(), position, file, size, is_cut_off=_is_whole(data) is False)
        except (binascii.Error, ProxyError):
            continue  # It only looked like an image.


def _end_of(encoded: re.Match[str]) -> int:
    """A word on the line after wrapped base64 looks just like its last line, so the file has to tell them apart."""
    if encoded["lines"]:
        begins_sentence = encoded.string.startswith(" ", encoded.end()) and not encoded[0].endswith("=")
        if _is_whole(_decoded(encoded["lines"])) or (begins_sentence and _is_whole(_decoded(encoded[0])) is False):
            return encoded.end("lines")
    return encoded.end()


def _is_whole(data: bytes) -> bool | None:
    """None if the format does not show where a file ends."""
    kind = formats.sniff(data)
    if kind == "WEBP":
        return len(data) >= 8 + int.from_bytes(data[4:8], "little")
    return data.endswith(_ENDINGS[kind]) if kind in _ENDINGS else None


def _decoded(encoded: str) -> bytes:
    if "\\" in encoded:
        for escape, meaning in _ESCAPES.items():
            encoded = encoded.replace(escape, meaning)
    digits = encoded.replace("\r", "").replace("\n", "").replace("-", "+").replace("_", "/").rstrip("=")
    if len(digits) % 4 == 1:  # It was cut off in the middle of a byte.
        digits = digits[:-1]
    return pybase64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
