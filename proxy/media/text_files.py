"""Reads an attached file of text, such as CSV, Markdown, JSON or code, and writes a file's text under its name."""

import json
import re

import webencodings

from proxy.core.conversation import PDF, FileLabel
from proxy.core.errors import ErrorCode, ProxyError
from proxy.media import formats

MOST_CHARACTERS = 8_000_000
_CHARSET = re.compile(r"""charset=["']?([\w-]+)""", re.IGNORECASE)
_CONTROL = re.compile(rb"[\0-\x06\x0e-\x19]")  # Text has none of these bytes, unless it is UTF-16.
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_MEDIA_NAME = re.compile(
    r"\.(?:pdf|png|jpe?g|webp|gif|bmp|tiff?|avif|hei[cf]|p[bgnp]m|docx|pptx|xlsx)\Z", re.IGNORECASE
)
_MEDIA_TYPE = re.compile(r"application/pdf|image/(?!svg)", re.IGNORECASE)
_HTML_NAME = re.compile(r"\.x?html?\Z", re.IGNORECASE)


def is_text(data: bytes, kind: str, label: FileLabel, was_fetched: bool) -> bool:
    """Whether the file is meant to be text. One that stands where a picture or a document should is an error page.

    The sniffed `kind` alone cannot tell, since a text can begin like a media file, as "The wide road" does like MP4.
    """
    if kind == PDF or (_MEDIA_NAME.search(label.name) if "." in label.name else _MEDIA_TYPE.match(label.mime)):
        return False
    if kind == formats.HTML and was_fetched and not _HTML_NAME.search(label.name):
        return False
    return data.startswith(_UTF_16_MARKS) or "utf-16" in label.mime.lower() or not _CONTROL.search(data, 0, 8192)


def decode(data: bytes, mime: str) -> str:
    """Goes by the byte order mark, or else the declared charset, or else UTF-8. A guess could turn £ into Ł."""
    charset = declared[1] if (declared := _CHARSET.search(mime)) else "utf-8"
    try:
        text: str = webencodings.decode(data, charset, "strict")[0]
    except (UnicodeDecodeError, LookupError):
        raise _not_in(charset) from None
    if "\0" in text[:2]:  # UTF-32 begins with the byte order mark of UTF-16, and would be misread as that.
        raise _not_in(charset)
    return text


def _not_in(charset: str) -> ProxyError:
    message = (
        f"The file's text is not in the encoding {charset[:40].upper()}. "
        'Save it as UTF-8 (in Excel, as "CSV UTF-8"), or name its charset in the data URL.'
    )
    return ProxyError(ErrorCode.INVALID_MEDIA, message)


def under_name(text: str, name: str) -> str:
    if len(text) > MOST_CHARACTERS:
        raise too_long()
    opening = f"<file name={json.dumps(name, ensure_ascii=False)}>" if name else "<file>"
    lines = text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n")
    return f"{opening}\n{lines}\n</file>\n"


def too_long() -> ProxyError:
    message = f"The file has more than {MOST_CHARACTERS:,} characters of text. Send a part of it."
    return ProxyError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message)
