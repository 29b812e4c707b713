"""Fixed long side (SmolVLM): every image is scaled to one length and split, so only its shape counts."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from proxy.core.conversation import Hints, Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import Geometry, oriented_like


class Splits(Geometry):
    """Idefics3's image splitting: the image is scaled to `longest_edge` and cut into tiles, with an overview."""

    scheme: Literal["splits"]
    long_side: PositiveInt
    tile: PositiveInt
    tile_tokens: PositiveInt
    splitting: bool = True
    wrappers: NonNegativeInt = 3
    tile_separators: NonNegativeInt = 2  # Each tile but the overview is introduced by this many tokens.
    row_tokens: NonNegativeInt = 1  # Each row of tiles ends in this many tokens.

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "long_side": dig(source, "size", "longest_edge"),
            "tile": dig(source, "max_image_size", "longest_edge"),
            "tile_tokens": source.get("image_seq_len"),
            "splitting": source.get("do_image_splitting"),
        }

    def tokens(self, size: Size, images: int = 1) -> int:
        grid, overview = self.grid(size), self.tile_tokens + self.wrappers
        if grid.area == 1:
            return overview
        return grid.area * (self.tile_tokens + self.tile_separators) + grid.height * self.row_tokens + overview

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        shapes = self._shapes(size)
        return next((shape for shape in shapes if self.tokens(shape) <= cap), shapes[-1])

    def hinted(self, size: Size, hints: Hints) -> Size:
        size = super().hinted(size, hints)
        shapes = self._shapes(size)
        return next((s for s in shapes if self.grid(s).area <= (hints.max_tiles or math.inf)), shapes[-1])

    def _shapes(self, size: Size) -> list[Size]:
        """The image as it is, then squeezed by one row of tiles after another."""
        shapes, long = [size], min(max(size), self.long_side)
        for rows in range(min(self.grid(size)) - 1, 0, -1):
            short = max(1, long * rows * self.tile // self.long_side)
            shapes.append(self.in_range(oriented_like(size, long, short)))
        return shapes

    def effective(self, size: Size, images: int = 1) -> Size:
        # The image is stretched over its tiles only after it has been scaled, which gives no detail back.
        scaled, tiled = size.scaled_to(Size(self.long_side, self.long_side)), self.grid(size).scaled(self.tile)
        return Size(min(scaled.width, tiled.width), min(scaled.height, tiled.height))

    def grid(self, size: Size, images: int = 1) -> Size:
        if not self.splitting:
            return Size(1, 1)
        landscape = size.width >= size.height
        short = int(self.long_side / size.aspect if landscape else self.long_side * size.aspect)
        along, across = math.ceil(self.long_side / self.tile), math.ceil(max(1, short + short % 2) / self.tile)
        return oriented_like(size, along, across)
