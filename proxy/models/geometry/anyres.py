"""Best canvas, unpadded (LLaVA-NeXT, OneVision): features that hold only the canvas's padding are dropped."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import PositiveInt

from proxy.core.conversation import Size
from proxy.core.json_values import dig
from proxy.models.geometry.canvas import Canvases, best_canvas
from proxy.models.geometry.stepped import Stepped

_POOLING_SLACK = 1.1  # Features are pooled only if their sides are too long by more than this.


class AnyRes(Stepped):
    """LLaVA's anyres: an overview, and the tiles of the best of `image_grid_pinpoints`, without their padding."""

    scheme: Literal["anyres"]
    tile: PositiveInt
    patch: PositiveInt
    canvases: Canvases
    pooled_to_tiles: PositiveInt | None = None  # More features than this many tiles have are scaled down.

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        pinpoints = source.get("image_grid_pinpoints")
        return {
            "tile": dig(source, "vision_config", "image_size"),
            "patch": dig(source, "vision_config", "patch_size"),
            "canvases": pinpoints and [(width, height) for height, width in pinpoints],
        }

    def tokens(self, size: Size, images: int = 1) -> int:
        side, grid = max(1, self.tile // self.patch), self.grid(size)
        columns, rows = _unpadded(size, Size(grid.width * side, grid.height * side))
        if self.pooled_to_tiles:
            excess = math.sqrt(columns * rows / (self.pooled_to_tiles * side**2))
            if excess > _POOLING_SLACK:
                columns, rows = int(columns // excess), int(rows // excess)
        # An overview comes first, then rows that each end in a newline token.
        return side**2 + rows * (columns + 1) + self.wrappers

    def _steps(self, size: Size) -> list[Size]:
        # The last resort is the overview, which the engine stretches to a square too.
        square = Size(self.tile, self.tile)
        return [*self._fitted_in_each(size, (*self.canvases, square)), square]

    def effective(self, size: Size, images: int = 1) -> Size:
        return size.scaled_to(best_canvas(size, self.canvases))

    def grid(self, size: Size, images: int = 1) -> Size:
        canvas = best_canvas(size, self.canvases)
        return Size(canvas.width // self.tile, canvas.height // self.tile)


def _unpadded(size: Size, features: Size) -> Size:
    def trimmed(length: int, filled: float) -> int:
        return length - (length - int(round(filled, 7))) // 2 * 2  # Both edges lose equally much.

    if size.aspect > features.aspect:
        return Size(features.width, trimmed(features.height, size.height * (features.width / size.width)))
    return Size(trimmed(features.width, size.width * (features.height / size.height)), features.height)
