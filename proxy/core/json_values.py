"""Reading JSON whose shape is not certain."""

from collections.abc import Mapping
from typing import Any


def dig(source: Any, *keys: str) -> Any:
    """A nested value, or None where the path ends early."""
    for key in keys:
        source = source.get(key) if isinstance(source, Mapping) else None
    return source
