"""Fixed long side (SmolVLM): every image is scaled to one length and split, so only its shape counts."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from proxy.core.conversation import Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import oriented_like
from proxy.models.geometry.stepped import Stepped


class Splits(Stepped):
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

    def _steps(self, size: Size) -> Iterator[Size]:
        """Squeezes the image by one row of tiles after another."""
        long = min(max(size), self.long_side)
        for rows in range(min(self.grid(size)) - 1, 0, -1):
            yield oriented_like(size, long, max(1, long * rows * self.tile // self.long_side))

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
