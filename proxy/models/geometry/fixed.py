"""One view (LLaVA 1.5): every image is brought to one square, so all cost the same."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import PositiveInt

from proxy.core.conversation import Box, Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import Geometry


class Fixed(Geometry):
    """Fixed resolution, as in CLIP: every image becomes one square of patches, with a token for each."""

    scheme: Literal["fixed"]
    tile: PositiveInt
    patch: PositiveInt
    class_token: bool = False  # CLIP's summary of the image is passed on with the patches.
    center_crop: bool = False  # The processor keeps the middle square of the image, rather than squeezing all of it.

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        strategy = source.get("vision_feature_select_strategy")
        return {
            "tile": dig(source, "vision_config", "image_size"),
            "patch": dig(source, "vision_config", "patch_size"),
            "class_token": strategy and strategy == "full",
            "center_crop": source.get("do_center_crop"),
        }

    def tokens(self, size: Size, images: int = 1) -> int:
        patches = max(1, self.tile // self.patch) ** 2
        return self.wrappers + (patches + 1 if self.class_token else patches)

    def effective(self, size: Size, images: int = 1) -> Size:
        return Size(self.tile, self.tile)

    def crop(self, size: Size) -> Box | None:
        if not self.center_crop or size.width == size.height:
            return None
        side = min(size)
        left, top = (size.width - side) // 2, (size.height - side) // 2
        return Box(left, top, left + side, top + side)

    def grid(self, size: Size, images: int = 1) -> Size:
        return Size(1, 1)

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        return size
