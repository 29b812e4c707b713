"""No known scheme: costs measured at a few sizes. Between them, the costliest neighbour counts."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from typing import Any

from proxy.core.conversation import Size
from proxy.models.geometry.base import Geometry

_ASPECTS = (1, 4 / 3, 2, 4)
_SIDES = (224, 448, 640, 896, 1280, 1792, 2560)  # of a square with the sample's area
_NEAR = 1.01  # so that rounding to whole pixels does not make a sample count as the next one


def _sample(aspect: float, side: int) -> Size:
    short = int(side / math.sqrt(aspect)) // 3 * 3
    return Size(round(short * aspect), short)


SAMPLES = [_sample(aspect, side) for aspect in _ASPECTS for side in _SIDES]


class Measured(Geometry):
    """The geometry of a model without a profile, which interpolates between the costs measured at `SAMPLES`."""

    costs: dict[Size, int]

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def tokens(self, size: Size, images: int = 1) -> int:
        aspect = max(size) / min(size)
        narrower = [each for each in _ASPECTS if each <= aspect * _NEAR][-1]
        wider = next((each for each in _ASPECTS if each * _NEAR >= aspect), _ASPECTS[-1])
        step = bisect_left(_SIDES, math.sqrt(size.area))
        return max(self._cost(each, step, size.area) for each in (narrower, wider))

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        """Tries the same shape at each measured area, and failing that, the measured shapes."""
        smaller = [size.scaled(side / math.sqrt(size.area)) for side in reversed(_SIDES) if side**2 < size.area]
        shapes = [each if size.width >= size.height else Size(each.height, each.width) for each in SAMPLES]
        shapes.sort(
            key=lambda each: (abs(math.log(each.aspect / size.aspect)) // 0.1, each.area > size.area, -each.area)
        )
        candidates = smaller + shapes
        return next((each for each in candidates if self.tokens(each) <= cap), None) or min(candidates, key=self.tokens)

    def _cost(self, aspect: float, step: int, area: int) -> int:
        if step < len(_SIDES):
            return self.costs[_sample(aspect, _SIDES[step])]
        before, last = (self.costs[_sample(aspect, side)] for side in _SIDES[-2:])
        return last if last <= before else math.ceil(last * area / _sample(aspect, _SIDES[-1]).area)
