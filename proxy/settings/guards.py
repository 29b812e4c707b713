"""The settings that keep strangers out. A file that is emptied or cut short must not turn one off."""

import json
import os
from collections.abc import Collection
from pathlib import Path

from proxy.core.errors import ConfigError
from proxy.settings.schema import Settings

SHARED_FILE = "_VLM_PROXY_GUARDS"  # With several workers, this variable names a file that lists the guards in force.


def in_force(settings: Settings) -> list[str]:
    """Returns the names of those that are on. The `allow_*` settings are not among them: losing one only closes."""
    names = [name for name in ("api_key", "upstream_api_key", "no_ui") if getattr(settings, name)]
    with_keys = [name for name, entry in settings.models.items() if settings.for_model(entry).upstream_api_key]
    return names + [f"models.{name}.upstream_api_key" for name in with_keys]


def require(guards: Collection[str], settings: Settings) -> None:
    """Raises unless each of these is still on. One that belongs to a model may go with that model."""
    possible = {
        "api_key",
        "upstream_api_key",
        "no_ui",
        *(f"models.{name}.upstream_api_key" for name in settings.models),
    }
    if lost := sorted(possible.intersection(guards).difference(in_force(settings))):
        raise ConfigError(f"It has no {' and no '.join(lost)} any more. To turn that off, restart the proxy.")


def share(settings: Settings) -> None:
    """Leaves word for a worker that replaces one that has died, since that reads the configuration anew."""
    if path := os.environ.get(SHARED_FILE):
        draft = Path(f"{path}.{os.getpid()}")
        draft.write_text(json.dumps(in_force(settings)))
        draft.replace(path)


def require_shared(settings: Settings) -> None:
    if path := os.environ.get(SHARED_FILE):
        require(json.loads(Path(path).read_text()), settings)
