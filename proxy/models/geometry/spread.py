"""Widest spread (Phi-3 vision): the long side gets as many tiles as the limit allows, so only the shape counts."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, PositiveInt

from proxy.core.conversation import Size
from proxy.models.geometry.base import distortion, grids_of, oriented_like
from proxy.models.geometry.stepped import Stepped


class Spread(Stepped):
    """Phi-3's HD transform: the image is scaled and padded to at most `num_crops` tiles, with an overview."""

    scheme: Literal["spread"]
    tile: PositiveInt
    tokens_per_side: PositiveInt
    max_tiles: int = Field(ge=1, le=256)

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        return {"max_tiles": source.get("num_crops")}

    def tokens(self, size: Size, images: int = 1) -> int:
        grid, side = self.grid(size), self.tokens_per_side
        # The tiles, a separator and an overview. Each row of features ends in a newline token.
        return grid.height * side * (grid.width * side + 1) + 1 + side * (side + 1) + self.wrappers

    def _steps(self, size: Size) -> list[Size]:
        grids = sorted(grids_of(1, self.max_tiles), key=lambda grid: (distortion(size, grid), -grid.area, grid.height))
        return [grid.scaled(self.tile) for grid in grids]

    def effective(self, size: Size, images: int = 1) -> Size:
        return size.scaled_to(self.grid(size).scaled(self.tile))

    def grid(self, size: Size, images: int = 1) -> Size:
        aspect = max(size) / min(size)
        along = max(n for n in range(1, self.max_tiles + 1) if n * math.ceil(n / aspect) <= self.max_tiles)
        across = max(1, math.ceil(int(along * self.tile / aspect) / self.tile))
        return oriented_like(size, along, across)
