"""Rows of cells (Pixtral, Mistral Small): native resolution up to a long side, with a token to end each row."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from proxy.core.conversation import Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import Geometry


class Rows(Geometry):
    """Pixtral's variable resolution: a token for each cell, and a break token at the end of each row."""

    scheme: Literal["rows"]
    long_side: PositiveInt
    patch: PositiveInt
    merge: PositiveInt = 1
    row_tokens: NonNegativeInt = 1  # Each row of cells ends in this many tokens.

    @property
    def cell(self) -> int:
        return self.patch * self.merge

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "long_side": dig(source, "size", "longest_edge") or dig(source, "vision_config", "image_size"),
            "patch": dig(source, "vision_config", "patch_size"),
            "merge": source.get("spatial_merge_size"),
        }

    def tokens(self, size: Size, images: int = 1) -> int | None:
        columns, rows = self.grid(size)
        return rows * (columns + self.row_tokens) + self.wrappers if columns and rows else None

    def effective(self, size: Size, images: int = 1) -> Size:
        return self.grid(size).scaled(self.cell)

    def grid(self, size: Size, images: int = 1) -> Size:
        by = max(1, max(size) / self.long_side)
        return Size(*(math.ceil(math.floor(side / by) / self.cell) for side in size))

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        def within(cells: int) -> Size:
            side = min(cells * self.cell, self.long_side)
            return self.fitted_in(size, Size(side, side))

        lengths = range(1, math.ceil(self.long_side / self.cell) + 1)
        return within(max(1, bisect_right(lengths, cap, key=lambda cells: self.tokens(within(cells)) or 0)))
