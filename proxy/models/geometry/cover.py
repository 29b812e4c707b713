"""Tightest cover (Llama 4): the grid that holds the image with the least enlarging, or else the least reducing."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from proxy.core.conversation import Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import grids_of
from proxy.models.geometry.stepped import Stepped


class Cover(Stepped):
    """Llama 4's dynamic tiling: the tiles of the best-fitting canvas, and an overview if there are several."""

    scheme: Literal["cover"]
    tile: PositiveInt
    tile_tokens: PositiveInt
    max_tiles: int = Field(ge=1, le=256)
    enlarges_most: bool = False  # The processor takes the grid that enlarges the image most instead.
    wrappers: NonNegativeInt = 3
    tile_separators: NonNegativeInt = 1  # Each tile but the overview is followed by this many tokens.

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        tile, patch, ratio = (
            dig(source, "vision_config", key) for key in ("image_size", "patch_size", "pixel_shuffle_ratio")
        )
        return {
            "tile": tile or dig(source, "size", "height"),
            "tile_tokens": int((tile // patch) ** 2 * ratio**2) if tile and patch and ratio else None,
            "max_tiles": source.get("max_patches"),
            "enlarges_most": source.get("resize_to_max_canvas"),
        }

    def tokens(self, size: Size, images: int = 1) -> int:
        tiles, overview = self._tiles(size), self.tile_tokens + self.wrappers
        return overview if tiles == 1 else overview + tiles * (self.tile_tokens + self.tile_separators)

    def effective(self, size: Size, images: int = 1) -> Size:
        canvas = self.grid(size).scaled(self.tile)
        if self.enlarges_most:
            return size.scaled_to(canvas)
        return size.scaled_to(Size(max(size.width, self.tile), max(size.height, self.tile))).fitted_in(canvas)

    def grid(self, size: Size, images: int = 1) -> Size:
        return _tightest(size, self.tile, self.max_tiles, self.enlarges_most)

    def _steps(self, size: Size) -> list[Size]:
        return self._fitted_in_each(size, (grid.scaled(self.tile) for grid in grids_of(1, self.max_tiles)))


@lru_cache(maxsize=4096)
def _tightest(size: Size, tile: int, most: int, enlarges_most: bool) -> Size:
    scales = {g: min(g.width * tile / size.width, g.height * tile / size.height) for g in grids_of(1, most)}
    holding = [grid for grid, scale in scales.items() if scale >= 1]
    if holding and not enlarges_most:
        return min(holding, key=scales.__getitem__)
    return max(scales, key=scales.__getitem__)  # Either way a tie goes to the first, which has the fewest tiles.
