"""One view (LLaVA 1.5): every image is brought to one square, so all cost the same."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import PositiveInt

from proxy.core.conversation import Size
from proxy.core.json_values import dig
from proxy.models.geometry.base import Geometry


class Fixed(Geometry):
    """Fixed resolution, as in CLIP: every image becomes one square of patches, with a token for each."""

    scheme: Literal["fixed"]
    tile: PositiveInt
    patch: PositiveInt
    class_token: bool = False  # CLIP's summary of the image is passed on with the patches.

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        strategy = source.get("vision_feature_select_strategy")
        return {
            "tile": dig(source, "vision_config", "image_size"),
            "patch": dig(source, "vision_config", "patch_size"),
            "class_token": strategy and strategy == "full",
        }

    def tokens(self, size: Size, images: int = 1) -> int:
        patches = max(1, self.tile // self.patch) ** 2
        return self.wrappers + (patches + 1 if self.class_token else patches)

    def grid(self, size: Size, images: int = 1) -> Size:
        return Size(1, 1)

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        return size
