"""The settings that keep strangers out. A file that is emptied or cut short must not turn one off."""

from collections.abc import Collection

from proxy.core.errors import ConfigError
from proxy.settings.schema import Settings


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
