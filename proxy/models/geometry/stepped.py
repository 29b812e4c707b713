"""The base of schemes whose cost moves in a few steps, and not always down with the size."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable

from proxy.core.conversation import Hints, Size
from proxy.models.geometry.base import Geometry


class Stepped(Geometry):
    """A scheme lists some sizes to try. Each of them is priced, so the list may hold sizes that cost no less."""

    @abstractmethod
    def grid(self, size: Size, images: int = 1) -> Size: ...

    def _tiles(self, size: Size) -> int:
        """How many tiles the image is cut into, without the overview."""
        return self.grid(size).area

    @abstractmethod
    def _steps(self, size: Size) -> Iterable[Size]:
        """Sizes that may cost less, the most faithful first."""

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        return self._first_within(size, cap, lambda step: self.tokens(step, images) or math.inf)

    def hinted(self, size: Size, hints: Hints) -> Size:
        size = super().hinted(size, hints)
        if hints.max_tiles and self._tiles(size) > hints.max_tiles:
            return self._first_within(size, hints.max_tiles, self._tiles)
        return size

    def _first_within(self, size: Size, limit: int, measure: Callable[[Size], float]) -> Size:
        steps = list(dict.fromkeys(map(self.in_range, (size, *self._steps(size)))))
        return next((step for step in steps if measure(step) <= limit), None) or min(steps, key=measure)

    def _fitted_in_each(self, size: Size, boxes: Iterable[Size]) -> list[Size]:
        """The image in each of the boxes, the largest first."""
        return sorted((self.fitted_in(size, box) for box in boxes), key=lambda fitted: fitted.area, reverse=True)
