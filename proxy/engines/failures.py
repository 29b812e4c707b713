"""Translates the engines' many error shapes into the proxy's one."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from proxy.core.errors import ErrorCode, ProxyError

LIMIT, USED = r"(?P<limit>\d{1,9})", r"(?P<used>\d{1,9})"  # A limit's pattern can have these groups.
_MEDIA = re.compile(r"data:[\w/+.;=-]*,[\w+/=,.-]*|[A-Za-z0-9+/=]{100,}")
_LONGEST_MESSAGE = 600
_BY_STATUS = {
    401: ErrorCode.INVALID_API_KEY,
    404: ErrorCode.MODEL_NOT_FOUND,
    503: ErrorCode.ENGINE_UNAVAILABLE,
}


class Limit(Enum):
    """The kinds of limit that an engine can state in an error."""

    CONTEXT = auto()
    IMAGES = auto()
    CLIPS = auto()
    SOUNDS = auto()
    MEDIA = auto()  # This limits images, videos and sounds together. It is zero for a model that reads only text.
    ITEM_TOKENS = auto()  # This limits one image or video. On vLLM it is the size of the encoder cache.
    MEDIA_TOKENS = auto()  # This limits all of a prompt's images and videos together.


_BY_LIMIT = {
    Limit.CONTEXT: ErrorCode.CONTEXT_LENGTH_EXCEEDED,
    Limit.IMAGES: ErrorCode.TOO_MANY_IMAGES,
    Limit.CLIPS: ErrorCode.TOO_MANY_IMAGES,
    Limit.SOUNDS: ErrorCode.ENGINE_REJECTED,
    Limit.MEDIA: ErrorCode.ENGINE_REJECTED,
    Limit.ITEM_TOKENS: ErrorCode.IMAGE_TOO_LARGE,
    Limit.MEDIA_TOKENS: ErrorCode.CONTEXT_LENGTH_EXCEEDED,
}


@dataclass(frozen=True)
class ReportedLimit:
    """A limit that an engine's error states, and the size of the prompt if it says that too."""

    kind: Limit
    limit: int
    used: int | None = None


class EngineError(ProxyError):
    """A failure of the engine. `reported` holds the limit that its message states, if any."""

    reported: ReportedLimit | None = None
    is_busy: bool = False  # The engine turned the request away at its door, as it is meant to when it is full.


def from_body(status: int, body: Any, limits: Iterable[tuple[Limit, str]]) -> EngineError:
    """Makes an error of an engine's reply.

    `limits` are patterns with a group `limit`, or without one if it is zero. They must match from the start, since
    errors can echo a client's text.
    """
    message, param, stated = _fields(body)
    if status == 200:  # The error came as an event in a stream.
        status = stated if isinstance(stated, int) and 400 <= stated < 600 else 500
    for kind, pattern in limits:
        match = re.match(pattern, message)
        if match:
            error = EngineError(_BY_LIMIT[kind], _scrubbed(message), "messages")
            used = match.groupdict().get("used")
            error.reported = ReportedLimit(kind, int(match.groupdict().get("limit", 0)), int(used) if used else None)
            return error
    message = _scrubbed(message) or f"The engine answered {status} and gave no reason."
    if status in _BY_STATUS:
        return EngineError(_BY_STATUS[status], message, param)
    if 400 <= status < 500:
        code = ErrorCode.CONTEXT_LENGTH_EXCEEDED if stated == "context_length_exceeded" else ErrorCode.ENGINE_REJECTED
        return EngineError(code, message, param, status=400 if status == 422 else status)
    return EngineError(ErrorCode.ENGINE_ERROR, message, param)


def _fields(body: Any) -> tuple[str, str | None, Any]:
    """The message, the path and the code, from a flat, nested or FastAPI-style body."""
    while isinstance(body, dict) and "message" not in body:
        body = body.get("error") or body.get("detail")
    if isinstance(body, list) and body and isinstance(body[0], dict):
        # These are validation errors. They also echo the request, which is left out.
        path = _path(body[0].get("loc"))
        return f"{path}: {body[0].get('msg')}", path, None
    if isinstance(body, dict):
        return str(body["message"]), _path(body.get("param")), body.get("code")
    return (body if isinstance(body, str) else ""), None, None


def _path(location: Any) -> str | None:
    steps = []
    if isinstance(location, str):
        steps = location.split(".")
    elif isinstance(location, list):
        steps = location
    path = "".join(f"[{step}]" if str(step).isdecimal() else f".{step}" for step in steps)
    return _scrubbed(path.removeprefix(".body").lstrip(".")) or None


def _scrubbed(message: str) -> str:
    message = _MEDIA.sub("<data>", message[: 1 << 20]).strip()
    return message if len(message) <= _LONGEST_MESSAGE else message[:_LONGEST_MESSAGE] + "..."
