"""Plain lines for people on stderr, and one JSON line per request on stdout."""

import logging
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json

_requests = logging.getLogger("requests_of_proxy")

CONFIGURATION = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)-7s %(message)s", "datefmt": "%H:%M:%S"}},
    "handlers": {
        "people": {"class": "logging.StreamHandler", "formatter": "plain"},
        "machines": {"class": "logging.StreamHandler", "stream": "ext://sys.stdout"},
    },
    "loggers": {
        name: {"handlers": [handler], "level": "INFO", "propagate": False}
        for name, handler in [("proxy", "people"), ("uvicorn", "people"), (_requests.name, "machines")]
    },
}


def request(summary: dict[str, Any]) -> None:
    _requests.info(to_json({"time": datetime.now(UTC), **summary}).decode())
