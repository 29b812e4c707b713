"""Plain lines for people on stderr, and one JSON line per request on stdout."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TextIO

from pydantic_core import to_json

CONFIGURATION = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)-7s %(message)s", "datefmt": "%H:%M:%S"}},
    "handlers": {"people": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {name: {"handlers": ["people"], "level": "INFO", "propagate": False} for name in ("proxy", "uvicorn")},
}


def request(summary: dict[str, Any], stream: TextIO) -> None:
    """In one write, so that workers' lines do not mix. `logging` would add a twentieth to the cost of a request."""
    with suppress(OSError, ValueError):  # a full disk or a closed pipe must not fail the request
        stream.write(to_json({"time": datetime.now(UTC), **summary}).decode() + "\n")
        stream.flush()
