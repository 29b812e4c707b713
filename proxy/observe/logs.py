"""Plain lines for people on stderr, and one JSON line per request on stdout."""

import logging
from datetime import UTC, datetime
from typing import Any, TextIO

from pydantic_core import to_json

log = logging.getLogger(__name__)

CONFIGURATION = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)-7s %(message)s", "datefmt": "%H:%M:%S"}},
    "handlers": {"people": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {name: {"handlers": ["people"], "level": "INFO", "propagate": False} for name in ("proxy", "uvicorn")},
}


class RequestLog:
    """Writes one JSON line for each request. It bypasses `logging`, which would only cost time here."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._failing = False

    def write(self, summary: dict[str, Any]) -> None:
        """Writes the line at once, so that workers' lines do not mix. A failure to write does not fail the request."""
        try:
            self._stream.write(to_json({"time": datetime.now(UTC), **summary}).decode() + "\n")
            self._stream.flush()
        except (OSError, ValueError) as error:
            if not self._failing:
                log.warning("The request log cannot be written, and its lines are lost: %s", error)
            self._failing = True
        else:
            self._failing = False
