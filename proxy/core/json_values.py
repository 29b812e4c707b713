"""Reading JSON whose shape is not certain."""

from collections.abc import Mapping
from typing import Any


def dig(source: Any, *keys: str) -> Any:
    """A nested value, or None where the path ends early."""
    for key in keys:
        source = source.get(key) if isinstance(source, Mapping) else None
    return source


def without(source: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Returns a copy that lacks these keys."""
    return {key: value for key, value in source.items() if key not in keys}
