"""The numbers in a model's files and profile that a fit tries first."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from proxy.discovery.model_info import ModelInfo

_SIDES = {"tile", "image_size", "force_image_size", "tile_size", "scale_resolution", "height"}
_LIMITS = {"long_side", "longest_edge", "shortest_edge", "min_pixels", "max_pixels", "in_token_limit", "in_patch_limit"}


@dataclass(frozen=True)
class Clues:
    """Counts cannot tell every number, such as the resolution behind a fixed cost. A wrong clue fails the fit."""

    sides: tuple[int, ...] = ()  # These may be the side of a tile.
    limits: tuple[int, ...] = ()  # These may limit a side, an area or the number of patches.

    @classmethod
    def of(cls, model: ModelInfo) -> Self:
        sources = [settings for _, settings in reversed(model.files.image_settings)]
        if model.profile.has_geometry:
            sources.insert(0, model.profile.geometry.model_dump())
        numbers = [pair for source in sources for pair in _numbers(source)]
        return cls(
            sides=tuple(dict.fromkeys(value for key, value in numbers if key in _SIDES and 128 <= value <= 2048)),
            limits=tuple(dict.fromkeys(value for key, value in numbers if key in _LIMITS and value > 0)),
        )


def _numbers(document: dict[str, Any]) -> Iterator[tuple[str, int]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _numbers(value)
        elif type(value) is int:
            yield key, value
