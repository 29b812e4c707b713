"""Slices (MiniCPM-V): an overview, and about as many slices as the image has tiles' worth of pixels."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from proxy.core.conversation import Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import grids_of
from proxy.models.geometry.stepped import Stepped

_VIEW_TAGS = 2  # A tag opens each view, and another closes it.
_MERGE_BY_MODE = {"4x": 2, "16x": 4}


class SliceGrid(Stepped):
    """MiniCPM-V's adaptive slicing, from LLaVA-UHD: an overview, and a grid of slices near the image's aspect ratio."""

    scheme: Literal["slices"]
    tile: PositiveInt
    max_slices: int = Field(ge=1, le=256)
    # This is set if every view is resampled to one length. Otherwise each cell costs a token.
    view_tokens: PositiveInt | None = None
    patch: PositiveInt = 14
    merge: PositiveInt = 4
    refuses_thin: bool = False  # The model refuses images beyond max_aspect.
    wrappers: NonNegativeInt = 3  # These are the image's number and its tags.

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        most = source.get("max_slice_nums", dig(source, "slice_config", "max_slice_nums"))
        return {
            "tile": source.get("scale_resolution") or dig(source, "slice_config", "scale_resolution"),
            "max_slices": 1 if source.get("slice_mode") is False else most,
            "view_tokens": self.view_tokens and (source.get("image_feature_size") or source.get("query_num")),
            "patch": source.get("patch_size"),
            "merge": _MERGE_BY_MODE.get(source.get("downsample_mode", "")),
        }

    def tokens(self, size: Size, images: int = 1) -> int | None:
        if self.refuses_thin and max(size) > self.max_aspect * min(size):
            return None
        grid, overview = self.grid(size), self.wrappers + self._view(size)
        if grid.area == 1:
            return overview
        one = Size(max(1, round(size.width / grid.width)), max(1, round(size.height / grid.height)))
        return overview + grid.area * self._view(one) + grid.height - 1  # A newline stands between two rows.

    def _steps(self, size: Size) -> list[Size]:
        areas = (slices * self.tile**2 for slices in range(self.max_slices - 1, 0, -1))
        scaled = [size.scaled(math.sqrt(area / size.area)) for area in areas if area < size.area]
        return [*scaled, self.fitted_in(size, Size(self.tile, self.tile))]

    def _view(self, size: Size) -> int:
        if self.view_tokens:
            return self.view_tokens + _VIEW_TAGS
        height, cell = int(self.tile / math.sqrt(size.aspect)), self.patch * self.merge
        return max(1, round(int(height * size.aspect) / cell)) * max(1, round(height / cell)) + _VIEW_TAGS

    def effective(self, size: Size, images: int = 1) -> Size:
        return size.scaled(math.sqrt(self._tiles(size) * self.tile**2 / size.area))  # Each slice has a tile's area.

    def grid(self, size: Size, images: int = 1) -> Size:
        slices = min(math.ceil(size.area / self.tile**2), self.max_slices)
        if slices == 1:
            return Size(1, 1)
        near = grids_of(max(2, slices - 1), min(slices + 1, self.max_slices))
        return min(near, key=lambda grid: (abs(math.log(size.aspect) - math.log(grid.aspect)), -grid.height))
