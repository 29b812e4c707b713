"""The two errors: `ProxyError` goes to a client, `ConfigError` to the operator."""

from enum import StrEnum, auto
from typing import Any


class ErrorCode(StrEnum):
    """The `code` of an error reply. Public: see docs/codes.md."""

    INVALID_JSON = auto()
    INVALID_REQUEST = auto()
    UNSUPPORTED_FIELD = auto()
    INVALID_MEDIA = auto()
    MEDIA_URL_REFUSED = auto()
    MEDIA_FETCH_FAILED = auto()
    IMAGE_TOO_LARGE = auto()
    IMAGE_ILLEGIBLE = auto()
    TOO_MANY_IMAGES = auto()
    CONTEXT_LENGTH_EXCEEDED = auto()
    COORDINATES_AMBIGUOUS = auto()
    CHAT_TEMPLATE_MISSING = auto()
    INVALID_API_KEY = auto()
    NOT_FOUND = auto()
    MODEL_NOT_FOUND = auto()
    BODY_TOO_LARGE = auto()
    ENGINE_REJECTED = auto()
    ENGINE_ERROR = auto()
    ENGINE_UNAVAILABLE = auto()
    ENGINE_TIMEOUT = auto()
    CLIENT_TIMEOUT = auto()
    OVERLOADED = auto()
    INTERNAL_ERROR = auto()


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
