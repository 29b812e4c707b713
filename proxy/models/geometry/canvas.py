"""Best canvas (DeepSeek-VL2): the image is padded onto the smallest canvas that keeps most of its pixels."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PositiveInt, ValidationInfo

from proxy.core.conversation import Size
from proxy.models.geometry.stepped import Stepped


def _hold_a_tile(canvases: tuple[Size, ...], info: ValidationInfo) -> tuple[Size, ...]:
    if any(min(canvas) < info.data.get("tile", 1) for canvas in canvases):
        raise ValueError("a canvas is smaller than a tile")
    return canvases


Canvases = Annotated[tuple[Size, ...], Field(min_length=1), AfterValidator(_hold_a_tile)]


class Canvas(Stepped):
    """DeepSeek-VL2's dynamic tiling: an overview, and the tiles of the best of `candidate_resolutions`."""

    scheme: Literal["canvas"]
    tile: PositiveInt
    tokens_per_side: PositiveInt
    canvases: Canvases
    untiled_from: PositiveInt  # With this many images in the prompt, each gets one tile.

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        return {"canvases": source.get("candidate_resolutions")}

    def tokens(self, size: Size, images: int = 1) -> int:
        return self._cost(self._canvas(size, images))

    def effective(self, size: Size, images: int = 1) -> Size:
        return size.scaled_to(self._canvas(size, images))

    def grid(self, size: Size, images: int = 1) -> Size:
        canvas = self._canvas(size, images)
        return Size(canvas.width // self.tile, canvas.height // self.tile)

    def _steps(self, size: Size) -> list[Size]:
        canvases = sorted(self.canvases, key=lambda canvas: _merit(size, canvas), reverse=True)
        return [self.fitted_in(size, canvas) for canvas in canvases]

    def _canvas(self, size: Size, images: int) -> Size:
        return Size(self.tile, self.tile) if images >= self.untiled_from else best_canvas(size, self.canvases)

    def _cost(self, canvas: Size) -> int:
        side = self.tokens_per_side
        columns, rows = canvas.width // self.tile * side, canvas.height // self.tile * side
        # An overview, a separator and the tiles. Each row of features ends in a newline token.
        return side * (side + 1) + 1 + rows * (columns + 1) + self.wrappers


def _merit(size: Size, canvas: Size) -> tuple[int, int]:
    scale = min(canvas.width / size.width, canvas.height / size.height)
    return min(int(size.width * scale) * int(size.height * scale), size.area), -canvas.area


@lru_cache(maxsize=4096)
def best_canvas(size: Size, canvases: tuple[Size, ...]) -> Size:
    return max(canvases, key=lambda canvas: _merit(size, canvas))
