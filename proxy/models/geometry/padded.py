"""Padded cells (Kimi-VL): native resolution up to a number of patches, with each side rounded up to whole cells."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import PositiveInt

from proxy.core.conversation import Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import Geometry


class Padded(Geometry):
    """MoonViT's resizing: the image is scaled down to its limits, and then padded rather than stretched."""

    scheme: Literal["padded"]
    patch: PositiveInt
    merge: PositiveInt
    max_patches: PositiveInt
    max_side_patches: PositiveInt | None = None

    @property
    def cell(self) -> int:
        return self.patch * self.merge

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        settings = source.get("media_proc_cfg") or source
        return {
            "patch": settings.get("patch_size") or dig(source, "vision_config", "patch_size"),
            "max_patches": settings.get("in_patch_limit") or settings.get("in_token_limit"),
            "max_side_patches": settings.get("patch_limit_on_one_side"),
        }

    def tokens(self, size: Size, images: int = 1) -> int:
        return self.grid(size).area + self.wrappers

    def grid(self, size: Size, images: int = 1) -> Size:
        return Size(*(math.ceil(side / self.cell) for side in self.seen(size)))

    def seen(self, size: Size) -> Size:
        patches = max(1, size.width // self.patch) * max(1, size.height // self.patch)
        scale = min(1, math.sqrt(self.max_patches / patches))
        if self.max_side_patches:
            scale = min(scale, self.max_side_patches * self.patch / max(size))
        return size.scaled(scale)

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        def within(side: int) -> Size:
            return self.fitted_in(size, Size(side, side))

        sides = range(1, max(self.seen(size)) + 1)
        return within(max(self.cell, bisect_right(sides, cap, key=lambda side: self.tokens(within(side)))))
