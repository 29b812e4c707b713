"""Decodes data URLs and bare base64, in all the spellings that clients produce."""

import re
from urllib.parse import unquote, unquote_to_bytes

import pybase64

from proxy.core.errors import ErrorCode, ProxyError

_HEADER = re.compile(r"data:([^,]{0,1024}),", re.IGNORECASE)
_QUOTED = re.compile(r"""b?(['"])""")  # This is Python's repr of bytes, from a missing .decode().
_URL_SAFE = str.maketrans("-_", "+/", " \t\r\n")


def declared_type(source: str) -> str | None:
    """Returns None unless the source is a data URL."""
    match = _HEADER.match(_unwrapped(source))
    return match[1].partition(";")[0].strip().lower() if match else None


def header_of(source: str) -> str:
    """Returns a data URL's type with its parameters, and nothing for any other source."""
    match = _HEADER.match(source)
    return match[1] if match else ""


def frame_sources(source: str, most: int) -> list[str]:
    """The frames of a `data:video/jpeg` URL, split no further than `most`."""
    return [f"data:image/jpeg;base64,{frame}" for frame in _unwrapped(source).split(",", most + 1)[1:]]


def decode(source: str) -> tuple[bytes, str | None]:
    """Returns the bytes of a data URL or of bare base64, and the declared type if the spelling was canonical."""
    payload, header = _unwrapped(source), None
    for _ in range(2):  # Clients put a prefix before a string that already has one.
        match = _HEADER.match(payload)
        if match:
            payload, header = _unwrapped(payload[match.end() :]), match[1]
    labelled = header is None or "base64" in header.lower()
    if header and header.lower().startswith("text/") and not labelled:  # A few words can be valid base64 too.
        return unquote_to_bytes(payload), None
    try:
        data = pybase64.b64decode(payload, validate=True)
    except ValueError:
        return _decode_leniently(payload, labelled), None
    prefix = f"data:{header},"
    is_plain = source.startswith(prefix) and len(source) == len(prefix) + len(payload)  # Nothing was unwrapped.
    if header and header.endswith(";base64") and is_plain:
        return data, header.removesuffix(";base64")
    return data, None


def _decode_leniently(payload: str, labelled: bool) -> bytes:
    text = unquote(payload) if labelled else payload
    text = text.replace("\\n", "").replace("\\r", "").translate(_URL_SAFE).rstrip("=")
    try:
        return pybase64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        if not labelled:
            return unquote_to_bytes(payload)
        raise ProxyError(ErrorCode.INVALID_MEDIA, "The data is not valid base64.") from None


def _unwrapped(text: str) -> str:
    text = text.strip()
    quote = _QUOTED.match(text)
    if quote and text.endswith(quote[1]):
        return text[quote.end() : -1]
    return text
