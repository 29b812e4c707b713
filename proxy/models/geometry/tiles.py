"""Nearest aspect ratio (InternVL): the image is stretched over a grid of tiles, so the shape sets the cost."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from proxy.core.conversation import Hints, Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import Geometry, distortion, grids_of

TOLERABLE_STRETCH = 1.5


class Tiles(Geometry):
    """InternVL's dynamic tiling (`dynamic_preprocess`): the grid nearest in aspect ratio, and a thumbnail."""

    scheme: Literal["tiles"]
    tile: PositiveInt
    tile_tokens: PositiveInt
    min_tiles: PositiveInt = 1
    max_tiles: int = Field(ge=1, le=256)
    thumbnail: bool = True
    # The model's files call the limits min_<key> and max_<key>.
    limits_key: Literal["dynamic_patch", "patches", "crops"] = "patches"
    avoid_single_tile: bool = False
    wrappers: NonNegativeInt = 2
    overview_tokens: PositiveInt | None = None  # The thumbnail, or a lone tile, costs this much if not `tile_tokens`.
    overview_side: PositiveInt | None = None  # It is padded to a square of this side, if not stretched to a tile.
    row_tokens: NonNegativeInt = 0  # Each row of tiles ends in this many tokens.
    untiled_up_to: NonNegativeInt = 0  # An image whose sides are no longer than this gets the thumbnail alone.
    untiled_from: PositiveInt | None = None  # With this many images in the prompt, each gets the thumbnail alone.

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        tile, patch = source.get("force_image_size"), dig(source, "vision_config", "patch_size")
        ratio = source.get("downsample_ratio")
        derived = int((tile // patch) ** 2 * ratio**2) if tile and patch and ratio else None
        return {
            "tile": tile or dig(source, "size", "height"),
            "tile_tokens": source.get("image_seq_length") or derived,
            "min_tiles": source.get(f"min_{self.limits_key}"),
            "max_tiles": 1 if source.get("dynamic_image_size") is False else source.get(f"max_{self.limits_key}"),
            "thumbnail": source.get("use_thumbnail"),
        }

    def tokens(self, size: Size, images: int = 1) -> int:
        return self._cost(self.grid(size, images))

    def effective(self, size: Size, images: int = 1) -> Size:
        grid = self.grid(size, images)
        if grid.area == 1 and self.overview_side:
            return size.scaled_to(Size(self.overview_side, self.overview_side))
        return grid.scaled(self.tile)

    def grid(self, size: Size, images: int = 1) -> Size:
        if max(size) <= self.untiled_up_to or (self.untiled_from and images >= self.untiled_from):
            return Size(1, 1)
        return self._grid(size, self.max_tiles)

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        """Stretches the image to a cheaper grid. Padding or cropping it would break relative coordinates."""
        grid = self._grid_within(size, cap)
        if self._grid(grid.scaled(self.tile), self.max_tiles).area > grid.area:  # The engine may make 3x3 into 4x4.
            grid = self._grid_within(size, self._cost(grid) - 1)
        if self.untiled_up_to and (self._cost(grid) > cap or distortion(size, grid) > TOLERABLE_STRETCH):
            return self.fitted_in(size, Size(self.untiled_up_to, self.untiled_up_to))
        return grid.scaled(self.tile)

    def _grid_within(self, size: Size, cap: int) -> Size:
        """The best grid that costs at most `cap`, or else one of the cheapest."""
        grids = [g for g in grids_of(self.min_tiles, self.max_tiles) if g.area > 1 or not self.avoid_single_tile]
        most = max(cap, min(map(self._cost, grids)))
        grids = [g for g in grids if self._cost(g) <= most]
        grid = self._grid(size, grids[-1].area)  # The engine would choose this one under that limit.
        if grid not in grids:
            grid = min(grids, key=lambda g: distortion(size, g))
        if 2 * self._cost(grid) < cap:
            finer = [g for g in grids if 2 * self._cost(g) >= cap and distortion(size, g) <= TOLERABLE_STRETCH]
            grid = min(finer or [grid], key=lambda g: distortion(size, g))
        return grid

    def in_range(self, size: Size) -> Size:
        size = super().in_range(size)
        if self.avoid_single_tile and self._grid(size, self.max_tiles).area == 1:
            return Size(2, 2).scaled(self.tile)
        return size

    def hinted(self, size: Size, hints: Hints) -> Size:
        size = super().hinted(size, hints)
        if hints.max_tiles and self.grid(size).area > hints.max_tiles:
            if self.avoid_single_tile or (self.untiled_up_to and hints.max_tiles < self.min_tiles):
                return self.shrink(size, self._cost(Size(hints.max_tiles, 1)))
            return self._grid(size, hints.max_tiles).scaled(self.tile)
        return size

    def _cost(self, grid: Size) -> int:
        overview = self.overview_tokens or self.tile_tokens
        if grid.area == 1:
            return overview + self.wrappers
        tiles = grid.area * self.tile_tokens + grid.height * self.row_tokens
        return tiles + (overview if self.thumbnail else 0) + self.wrappers

    def _grid(self, size: Size, limit: int) -> Size:
        return nearest_grid(size, self.tile, min(self.min_tiles, limit), limit)


@lru_cache(maxsize=4096)
def nearest_grid(size: Size, tile: int, least: int, most: int) -> Size:
    best, *others = grids_of(least, most)
    for grid in others:
        gap, best_gap = abs(size.aspect - grid.aspect), abs(size.aspect - best.aspect)
        # Among grids of one shape, the larger wins if the image has the pixels to fill half of it.
        if gap < best_gap or (gap == best_gap and 2 * size.area > tile**2 * grid.area):
            best = grid
    return best
