"""The requests that commands read: plain bodies, and captures."""

import argparse
import sys
from pathlib import Path

from proxy.capture import files
from proxy.capture.files import StoredRequest
from proxy.capture.folder import Folder
from proxy.core.conversation import Route
from proxy.core.errors import ConfigError
from proxy.settings.schema import Settings


def add_route_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--route",
        choices=[route.value for route in Route],
        default=Route.CHAT.value,
        metavar="PATH",
        help="the route that a plain file was written for; a capture names its own (default: %(default)s)",
    )


def read(name: str, route: str) -> StoredRequest:
    """`-` stands for standard input. Raises a `ConfigError`."""
    try:
        content = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        capture = files.read(content)
    except (OSError, ValueError) as error:
        raise ConfigError(f"{name}: {error.strerror if isinstance(error, OSError) else error}") from None
    return StoredRequest(capture.route, capture.body(), capture) if capture else StoredRequest(Route(route), content)


def with_id(request_id: str, settings: Settings) -> str:
    """Returns the name of the newest capture with this id. Whoever can read the folder can open those of every key."""
    if not settings.capture:
        raise ConfigError("--id needs the folder that serve has: give --capture DIR")
    try:
        entries = Folder(settings.capture, settings.capture_mib, settings.capture_hours).find(request_id.strip())
    except OSError as error:
        raise ConfigError(f"--capture: {settings.capture}: {error.strerror}") from None
    if not entries:
        kept = "Only requests that were changed, refused or doubted are kept, and only for --capture-hours."
        raise ConfigError(f"--id: {settings.capture} has no capture with this id. {kept}")
    newest = {entry.owner: str(entry.path) for entry in entries}
    if len(newest) > 1:
        raise ConfigError(
            f"--id: several keys have used this id. Give one of these as FILE: {' '.join(newest.values())}"
        )
    return str(entries[-1].path)
