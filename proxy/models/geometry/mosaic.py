"""Cells or tiles (LFM2-VL): a small image keeps its size, and a large one is tiled, with a thumbnail in cells."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from proxy.core.conversation import Size
from proxy.models.geometry.base import distortion, grids_of
from proxy.models.geometry.cells import Cells
from proxy.models.geometry.stepped import Stepped
from proxy.models.geometry.tiles import TOLERABLE_STRETCH, nearest_grid


class Mosaic(Stepped):
    """LFM2-VL's splitting: `smart_resize` up to `tolerance` times `max_cells`, and dynamic tiling beyond that."""

    scheme: Literal["mosaic"]
    patch: PositiveInt
    merge: PositiveInt
    min_cells: PositiveInt
    max_cells: PositiveInt
    tile: PositiveInt
    min_tiles: PositiveInt = 2
    max_tiles: int = Field(ge=1, le=256)
    tolerance: PositiveFloat = 2.0
    thumbnail: bool = True
    wrappers: NonNegativeInt = 2

    @property
    def cell(self) -> int:
        return self.patch * self.merge

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "patch": source.get("encoder_patch_size"),
            "merge": source.get("downsample_factor"),
            "min_cells": source.get("min_image_tokens"),
            "max_cells": source.get("max_image_tokens"),
            "tile": source.get("tile_size"),
            "min_tiles": source.get("min_tiles"),
            "max_tiles": 1 if source.get("do_image_splitting") is False else source.get("max_tiles"),
            "tolerance": source.get("max_pixels_tolerance"),
            "thumbnail": source.get("use_thumbnail"),
        }

    def tokens(self, size: Size, images: int = 1) -> int:
        tiles, cells = self._tiles(size), self._view.grid(size).area
        if tiles == 1:
            return cells + self.wrappers
        # A token names each tile, and another the thumbnail.
        return tiles * ((self.tile // self.cell) ** 2 + 1) + (cells + 1 if self.thumbnail else 0) + self.wrappers

    def effective(self, size: Size, images: int = 1) -> Size:
        grid = self.grid(size)
        return self._view.effective(size) if grid.area == 1 else grid.scaled(self.tile)

    def grid(self, size: Size, images: int = 1) -> Size:
        width, height = (max(self.patch, round(side / self.cell) * self.cell) for side in size)
        if width * height <= self.max_cells * self.cell**2 * self.tolerance:
            return Size(1, 1)
        return nearest_grid(size, self.tile, min(self.min_tiles, self.max_tiles), self.max_tiles)

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        smaller = super().shrink(size, cap, images)
        if self.tokens(smaller) <= cap:
            return smaller
        return self._view.shrink(size, min(cap - self.wrappers, self.max_cells))

    @cached_property
    def _view(self) -> Cells:
        """How a small image, or the thumbnail of a large one, is cut into cells."""
        return Cells(
            scheme="cells",
            patch=self.patch,
            merge=self.merge,
            min_pixels=self.min_cells * self.cell**2,
            max_pixels=self.max_cells * self.cell**2,
            keeps_a_cell=True,
            wrappers=0,
        )

    def _steps(self, size: Size) -> list[Size]:
        grids = [grid for grid in grids_of(self.min_tiles, self._tiles(size)) if grid.area > 1]
        near = [grid for grid in reversed(grids) if distortion(size, grid) <= TOLERABLE_STRETCH]
        untiled = size.scaled(min(1, math.sqrt(self.max_cells * self.cell**2 / size.area)))
        return [*(grid.scaled(self.tile) for grid in near), untiled]
