"""Fixed area (Gemma 4): every image is scaled up or down to as many whole cells as its quota holds."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from proxy.core.conversation import Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import Geometry, oriented_like


class Quota(Geometry):
    """Gemma 4's soft token budget: the image keeps its aspect ratio, and is scaled to fill `max_soft_tokens`."""

    scheme: Literal["quota"]
    patch: PositiveInt
    merge: PositiveInt
    cells: PositiveInt
    wrappers: NonNegativeInt = 2

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "patch": source.get("patch_size") or dig(source, "vision_config", "patch_size"),
            "merge": source.get("pooling_kernel_size") or dig(source, "vision_config", "pooling_kernel_size"),
            "cells": source.get("max_soft_tokens", source.get("vision_soft_tokens_per_image")),
        }

    def tokens(self, size: Size, images: int = 1) -> int:
        return self.grid(size).area + self.wrappers

    def effective(self, size: Size, images: int = 1) -> Size:
        return self.grid(size).scaled(self.patch * self.merge)

    def grid(self, size: Size, images: int = 1) -> Size:
        # Results sit on rounding boundaries, so the order of these operations is the processor's.
        cell = self.patch * self.merge
        scale = math.sqrt(self.cells * cell**2 / size.area)
        grid = Size(math.floor(scale * size.width / cell), math.floor(scale * size.height / cell))
        if grid.area:
            return grid
        along = min(max(size) // min(size), self.cells)  # A thin strip still gets one row.
        return oriented_like(size, along, 1)

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        return size  # The engine would scale it up again.
