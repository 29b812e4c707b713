"""Native resolution (Qwen-VL, GLM-V): one token per square cell, so the area sets the cost."""

import math
from collections.abc import Mapping
from ctypes import c_float
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from proxy.core.conversation import Hints, Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import Geometry, distortion


class Cells(Geometry):
    """Qwen's smart_resize: each side is rounded to whole cells, and the area is kept between two pixel limits."""

    scheme: Literal["cells"]
    patch: PositiveInt
    merge: PositiveInt
    min_pixels: PositiveInt
    max_pixels: PositiveInt
    copies: PositiveInt = 1  # The two limits are for a clip of this many copies of the image.
    enlarges_thin: bool = False  # An image with a side shorter than a cell is first scaled up.
    rounds_enlarged: bool = False  # Its long side is then rounded to the nearest pixel, rather than down.
    keeps_a_cell: bool = False  # A side shorter than half a cell is rounded to one cell, rather than to none.
    rounds_as_c: bool = False  # Half a cell is rounded up, not to even, and scales have single precision.
    wrappers: NonNegativeInt = 2
    row_tokens: NonNegativeInt = 0  # Each row of cells ends in this many tokens.

    @property
    def cell(self) -> int:
        return self.patch * self.merge

    @property
    def _limits(self) -> tuple[float, float]:
        return self.min_pixels / self.copies, self.max_pixels / self.copies

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        def area(key: str, edge: str) -> Any:  # The "edges" are areas, despite their names.
            return source.get(key) or dig(source, "size", edge) or dig(source, "size", key)

        return {
            "patch": source.get("patch_size") or dig(source, "vision_config", "patch_size"),
            "merge": source.get("merge_size") or dig(source, "vision_config", "spatial_merge_size"),
            "min_pixels": area("min_pixels", "shortest_edge"),
            "max_pixels": area("max_pixels", "longest_edge"),
        }

    def tokens(self, size: Size, images: int = 1) -> int | None:
        thick = self._thickened(size)
        if max(thick) / min(thick) > self.max_aspect:
            return None
        return self._cost(self._grid(thick, *self._limits))

    def cost_within(self, size: Size, least: int, most: int) -> int:
        """What the image would cost under these limits on its area."""
        return self._cost(self._grid(self._thickened(size), least, most))

    def effective(self, size: Size, images: int = 1) -> Size:
        return self.grid(size).scaled(self.cell)

    def grid(self, size: Size, images: int = 1) -> Size:
        return self._grid(self._thickened(size), *self._limits)

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        fewest = math.ceil(self._limits[0] / self.cell**2)  # The engine would scale anything smaller up again.
        cells = max(cap - self.wrappers, fewest)
        grid = self._grid_of(size, fewest, cells)
        while self._cost(grid) > cap and cells > fewest:  # The ends of the rows take some of the room.
            cells = max(min(cells, grid.area) - 1, fewest)
            grid = self._grid_of(size, fewest, cells)
        return grid.scaled(self.cell)

    def _grid_of(self, size: Size, fewest: int, cells: int) -> Size:
        """The grid of the image's shape with at most `cells` cells, and if possible at least `fewest`."""
        grid = self._grid(size, 0, cells * self.cell**2)
        if not fewest <= grid.area <= cells or max(grid) > self.max_aspect * min(grid):
            grids = (Size(columns, cells // columns) for columns in range(1, cells + 1))
            usable = [g for g in grids if g.area >= fewest and max(g) <= self.max_aspect * min(g)]
            grid = min(usable or [grid], key=lambda g: distortion(size, g))
        return grid

    def hinted(self, size: Size, hints: Hints) -> Size:
        if not (hints.min_pixels or hints.max_pixels):
            return size
        least, most = self._limits
        most = min(hints.max_pixels or most, most)
        grid = self._grid(size, min(hints.min_pixels or least, most), most)
        return size if grid == self._grid(size, *self._limits) else grid.scaled(self.cell)

    def seen(self, size: Size) -> Size:
        return self._grid(size, self.min_pixels, self.max_pixels).scaled(self.cell)

    def _thickened(self, size: Size) -> Size:
        if not self.enlarges_thin or min(size) >= self.cell:
            return size
        if self.rounds_enlarged:
            return Size(*(round(side * self.cell / min(size)) for side in size))
        return size.scaled(self.cell / min(size))

    def _cost(self, grid: Size) -> int:
        return grid.area + grid.height * self.row_tokens + self.wrappers

    def _grid(self, size: Size, least: float, most: float) -> Size:
        # Results sit on rounding boundaries, so the order of these operations is the processor's.
        cell = self.cell
        rounded, real = (_half_up, _single) if self.rounds_as_c else (round, float)
        grid = Size(rounded(size.width / cell), rounded(size.height / cell))
        if self.keeps_a_cell:
            grid = Size(max(1, grid.width), max(1, grid.height))
        if grid.area * cell**2 > most:
            by = real(math.sqrt(real(real(size.area) / most)))
            return Size(*(max(1, math.floor(real(real(side / by) / cell))) for side in size))
        if grid.area * cell**2 < least:
            by = real(math.sqrt(real(least / real(size.area))))
            return Size(*(math.ceil(real(real(side * by) / cell)) for side in size))
        return grid


def _half_up(value: float) -> int:
    return math.floor(value + 0.5)


def _single(value: float) -> float:
    return c_float(value).value
