"""The format of a capture: one JSON object, with the request as the client sent it under `request`."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from proxy.capture.answers import answer_in
from proxy.capture.redaction import has_redacted_media, redacted
from proxy.core.conversation import Json, Route
from proxy.core.inline_files import InlineFile

FORMAT, VERSION = "vlm-proxy capture", 1
_MOST_UNREADABLE_BYTES = 1 << 16  # Only this much is kept of a body that is not JSON.


class Capture(BaseModel):
    """A request, with what became of it."""

    version: Literal[1]
    time: str
    route: Route
    record: dict[str, Any]  # This is the request's line in the log.
    reply: str  # This is what the client got: JSON, or the events of a stream.
    reply_is_cut: bool
    request: Any  # It is a string if the body was not JSON.

    def body(self) -> bytes:
        return _encoded(self.request) if isinstance(self.request, str) else json_bytes(self.request)

    def shown(self, body: bytes) -> Json:
        """Returns what `explain` and the inspector show beside their report. `body` is this capture's."""
        fields = {name: value for name, value in self if name != "request"}
        return fields | {"answer": answer_in(self.reply), "media_is_redacted": has_redacted_media(body.decode())}


@dataclass(frozen=True)
class StoredRequest:
    """A request from a file, which is a capture or else a plain body."""

    route: Route
    body: bytes
    capture: Capture | None = None


@dataclass(frozen=True)
class SplitBody:
    """A client's body, with a sentinel in the place of each large file."""

    json: bytes | bytearray
    files: Mapping[str, InlineFile]  # They are in the order of their sentinels, which are the keys.
    is_json: bool


def read(content: bytes) -> Capture | None:
    """Returns None for what is no capture. Raises a `ValueError` for one that cannot be opened."""
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        if FORMAT.encode() in content[:100]:
            raise ValueError("the capture is cut off or damaged") from None
        return None
    if not isinstance(value, dict) or value.get("format") != FORMAT:
        return None
    if value.get("version") != VERSION:
        raise ValueError(f"this vlm-proxy reads captures of version {VERSION}, and that is of another")
    try:
        return Capture.model_validate(value)
    except ValidationError as error:
        raise ValueError(f"the capture has no valid `{error.errors()[0]['loc'][0]}`") from None


def pieces(fields: Json, body: SplitBody, keys: Collection[str]) -> Iterator[bytes]:
    """Yields the content of a capture. `fields` are all of its fields but for the request."""
    head = json.dumps({"format": FORMAT, "version": VERSION, **fields}, ensure_ascii=False)
    yield _encoded(redacted(head, keys).removesuffix("}") + ',\n"request": ')
    # Writing the JSON anew undoes the client's own escapes and encoding, which could hide a key from the patterns.
    value = json.loads(body.json) if body.is_json else body.json[:_MOST_UNREADABLE_BYTES].decode(errors="replace")
    text, start = redacted(json.dumps(value, ensure_ascii=False), keys), 0
    for sentinel, file in body.files.items():
        if (at := text.find(sentinel, start)) >= 0:
            yield _encoded(text[start:at])
            yield from file
            start = at + len(sentinel)
    yield _encoded(text[start:] + "}\n")


def json_bytes(value: Any) -> bytes:
    """Unlike pydantic's `to_json`, this keeps a lone surrogate, which may be just what was wrong with a request."""
    return _encoded(json.dumps(value, ensure_ascii=False))


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
