"""The two errors: `ProxyError` goes to a client, `ConfigError` to the operator."""

from enum import StrEnum, auto
from typing import Any


class ErrorCode(StrEnum):
    """The codes of error replies. They are public, and their docstrings become docs/reference/codes.md."""

    INVALID_JSON = auto()
    """The body cannot be read, is nested too deeply or has too many values."""
    INVALID_REQUEST = auto()
    """The field at `param` is malformed."""
    UNSUPPORTED_FIELD = auto()
    """The field would bypass the proxy's checks."""
    INVALID_MEDIA = auto()
    """The file is truncated, corrupt or not in an accepted format."""
    MEDIA_URL_REFUSED = auto()
    """The URL has an unsupported scheme, or needs `--allow-media-path` or `--allow-media-host`."""
    MEDIA_FETCH_FAILED = auto()
    """The URL or the local path gave no file."""
    IMAGE_TOO_LARGE = auto()
    """A file is over a limit on bytes, pixels or memory, or over the budget with `--oversize reject`."""
    IMAGE_ILLEGIBLE = auto()
    """The model would see a document too small to read. The message gives the remedy."""
    TOO_MANY_IMAGES = auto()
    """The last user message, or the newest tool results, are over a limit on images, frames or pages."""
    CONTEXT_LENGTH_EXCEEDED = auto()
    """The text, with the newest turn's images at their smallest, does not fit."""
    COORDINATES_AMBIGUOUS = auto()
    """The reply has numbers that could be places in a resized image, and nothing shows whether they are."""
    CHAT_TEMPLATE_MISSING = auto()
    """The engine has no usable template and accepts none in a request. The message names its flag."""
    INVALID_API_KEY = auto()
    """The key is missing or wrong, for the proxy or for the engine."""
    NOT_FOUND = auto()
    """The route or the stored response does not exist. A wrong method has this code with status 405."""
    MODEL_NOT_FOUND = auto()
    """The model does not exist."""
    BODY_TOO_LARGE = auto()
    """The body, or the total fetched from its newest URLs, is over the limit."""
    ENGINE_REJECTED = auto()
    """The engine refused the request, or an attachment of this kind before. The status and the message are its own."""
    ENGINE_ERROR = auto()
    """The engine failed, or its answer is broken."""
    ENGINE_UNAVAILABLE = auto()
    """The engine is down or loading, or the connection to it broke."""
    ENGINE_TIMEOUT = auto()
    """The engine stayed silent for `--engine-timeout`."""
    CLIENT_TIMEOUT = auto()
    """The body came too slowly."""
    OVERLOADED = auto()
    """The queue is full or has not moved for 10 minutes, memory has run out, or a worker process was killed twice."""
    INTERNAL_ERROR = auto()
    """The proxy has a bug."""


_STATUS = {
    ErrorCode.INVALID_API_KEY: 401,
    ErrorCode.NOT_FOUND: 404,
    ErrorCode.MODEL_NOT_FOUND: 404,
    ErrorCode.CLIENT_TIMEOUT: 408,
    ErrorCode.BODY_TOO_LARGE: 413,
    ErrorCode.INTERNAL_ERROR: 500,
    ErrorCode.ENGINE_ERROR: 502,
    ErrorCode.ENGINE_UNAVAILABLE: 503,
    ErrorCode.OVERLOADED: 503,
    ErrorCode.ENGINE_TIMEOUT: 504,
}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ProxyError(Exception):
    """A refusal or failure. `param` is the path of the part at fault, such as `messages[2].content[1]`."""

    def __init__(
        self,
        code: ErrorCode,
        message: str,
        param: str | None = None,
        *,
        status: int | None = None,
        is_by_setting: bool = False,
        is_transient: bool = False,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.param = param
        self.retry_after: str | None = None
        self.status = status or _STATUS.get(code, 400)
        self.is_by_setting = is_by_setting  # The operator can mend it, with the flag that the message names.
        self.is_transient = is_transient  # The same file may pass the next time, so this error is not cached.

    def at(self, param: str) -> "ProxyError":
        """Returns the same error, attributed to one part of the request."""
        error = self.copy()
        error.message, error.param = f"{param}: {self.message}", param
        error.args = (error.message,)
        return error

    def copy(self) -> "ProxyError":
        """Returns the same error without its traceback."""
        error = ProxyError(self.code, self.message)
        vars(error).update(vars(self))
        return error

    def without_frames(self) -> "ProxyError":
        """Drops the traceback, so that an error that is kept does not keep the request's body in memory."""
        self.__traceback__ = self.__context__ = None
        return self

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code.value}}


class ConfigError(Exception):
    """A flag, an environment variable or a configuration file is wrong."""


def too_many_parts(count: int, limit: int) -> ProxyError:
    message = f"The request has {count} or more images and frames; the limit is {limit} (--max-media-parts)."
    return ProxyError(ErrorCode.TOO_MANY_IMAGES, message, "messages")
