"""Windows (Step3): one square view, and square windows over an image that is large or oblong."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from proxy.core.conversation import Size
from proxy.models.geometry.stepped import Stepped

_WINDOW_TAGS = 2
_OBLONG = 1.5  # Beyond this aspect ratio, a small image gets windows too.
_THIN = 4  # Beyond this one, the windows of a large image are no higher than the image.
_SLIVER = 32  # A thin image whose short side is below this is padded to a square.
_OVERHANG = 0.2  # A remainder of more than this share of a window gets a window of its own.


class Windows(Stepped):
    """Step3's image patcher: an overview of `tile` pixels a side, and sliding windows of up to `window` pixels."""

    scheme: Literal["windows"]
    tile: PositiveInt
    tile_tokens: PositiveInt
    window: PositiveInt
    window_tokens: PositiveInt
    long_side: PositiveInt
    windowing: bool = True
    wrappers: NonNegativeInt = 2

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        return {"windowing": source.get("enable_patch")}

    def tokens(self, size: Size, images: int = 1) -> int:
        overview, windows = self.tile_tokens + self.wrappers, self._windows(size)
        if windows is None:
            return overview
        # A newline stands between two rows of windows.
        return overview + windows.area * (self.window_tokens + _WINDOW_TAGS) + windows.height - 1

    def effective(self, size: Size, images: int = 1) -> Size:
        windows = self._windows(size)
        if windows is None:
            return Size(self.tile, self.tile)
        scaled, windowed = size.fitted_in(Size(self.long_side, self.long_side)), windows.scaled(self.window)
        return Size(min(scaled.width, windowed.width), min(scaled.height, windowed.height))

    def grid(self, size: Size, images: int = 1) -> Size:
        return self._windows(size) or Size(1, 1)

    def _windows(self, size: Size) -> Size | None:
        if min(size) < _SLIVER and max(size) > _THIN * min(size):
            size = Size(max(size), max(size))
        size = size.scaled(min(1, self.long_side / max(size)))
        long, short = max(size), min(size)
        if not self.windowing or (long < self.tile and long / short <= _OBLONG):
            return None
        window = self.window
        if long < self.tile:
            window = short
        elif long / short > _THIN:
            window = min(short, window)

        def count(side: int) -> int:
            whole = side // window
            return max(1, whole + 1 if side / window - whole > _OVERHANG else whole)

        return Size(count(size.width), count(size.height))

    def _steps(self, size: Size) -> list[Size]:
        """The image at one window less after another, and at last as a square, which is what the overview is."""
        sides = [*range(self.window, self.long_side + 1, self.window), self.tile - 1]
        if max(size) > _THIN * min(size):  # This is the largest at which a strip is padded rather than cut.
            sides.append(min(self.tile - 1, (_SLIVER - 1) * max(size) // min(size)))
        square = min(max(size), self.tile - 1)
        return [*self._fitted_in_each(size, (Size(side, side) for side in sides)), Size(square, square)]
