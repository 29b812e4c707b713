"""One square view (Gemma 3), and with "pan and scan" a few crops along the long side of an oblong image."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from proxy.core.conversation import Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import oriented_like
from proxy.models.geometry.stepped import Stepped

_VIEW_TAGS = 4  # Each view has a start and an end token, with a blank line outside each.
_SENTENCE = 16  # The sentence that introduces the crops takes a token for each word and loose space.


class Crops(Stepped):
    """Gemma 3's pan-and-scan: one square view, and crops of an oblong image if `do_pan_and_scan` is on."""

    scheme: Literal["crops"]
    tile: PositiveInt
    tile_tokens: PositiveInt
    cropping: bool = False
    min_crop: PositiveInt = 256
    max_crops: int = Field(4, ge=1, le=256)
    from_aspect: PositiveFloat = 1.2

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "tile": dig(source, "vision_config", "image_size"),
            "tile_tokens": source.get("image_seq_length") or source.get("mm_tokens_per_image"),
            "cropping": source.get("do_pan_and_scan"),
            "min_crop": source.get("pan_and_scan_min_crop_size"),
            "max_crops": source.get("pan_and_scan_max_num_crops"),
            "from_aspect": source.get("pan_and_scan_min_ratio_to_activate"),
        }

    def tokens(self, size: Size, images: int = 1) -> int:
        crops, view = self._tiles(size), self.tile_tokens + _VIEW_TAGS
        cropped = _SENTENCE + crops * (view + 1) if crops else 0  # A space comes before each crop.
        return view + cropped + self.wrappers

    def effective(self, size: Size, images: int = 1) -> Size:
        return self.grid(size).scaled(self.tile)

    def grid(self, size: Size, images: int = 1) -> Size:
        return oriented_like(size, self._tiles(size) or 1, 1)

    def _tiles(self, size: Size) -> int:
        long, short = max(size), min(size)
        if not self.cropping or long / short < self.from_aspect:
            return 0
        crops = min(self.max_crops, max(2, min(long // self.min_crop, math.floor(long / short + 0.5))))
        return crops if min(math.ceil(long / crops), short) >= self.min_crop else 0

    def _steps(self, size: Size) -> list[Size]:
        """Squeezes the image by one crop after another, and at last to a square. The engine squeezes every view too."""
        short = min(size)
        squeezed = [oriented_like(size, short * crops, short) for crops in range(self._tiles(size) - 1, 1, -1)]
        return [*squeezed, Size(self.tile, self.tile)]
