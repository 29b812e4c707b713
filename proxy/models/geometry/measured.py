"""No known scheme: the engine is asked what each size costs, and a size that it was not asked about is estimated."""

import heapq
import math
from collections.abc import Mapping
from typing import Self

from pydantic import Field

from proxy.core.conversation import Size
from proxy.models.geometry.base import Geometry

# These long sides are tried when an image must shrink. Among them are the usual sides of a tile, where costs step up.
_RUNGS = (56, 112, 168, 224, 336, 384, 448, 512, 640, 768, 896, 1024, 1280, 1536, 2048, 2560, 3072, 4096)
_NEIGHBOURS = 3


class Measured(Geometry):
    """The geometry of a model that no scheme fits. It never changes the shape of an image."""

    samples: dict[Size, int] = Field(min_length=1)  # Estimates go by these alone, so that all replicas make the same.
    costs: dict[Size, int] = Field(default_factory=dict)  # These were measured for the request at hand.

    def knowing(self, costs: Mapping[Size, int]) -> Self:
        return self.model_copy(update={"costs": {**self.costs, **costs}})

    def tokens(self, size: Size, images: int = 1) -> int:
        return self.costs.get(size) or self.samples.get(size) or self._estimate(size)

    def smaller(self, size: Size) -> list[Size]:
        """The sizes to which an image can be shrunk, the smallest first."""
        return [self.in_range(self.fitted_in(size, Size(side, side))) for side in _RUNGS if side < max(size)]

    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        """Takes the largest size within the cap, or else the largest of those that cost least."""
        smaller = self.smaller(size)
        while any(each in self.costs for each in smaller) and smaller[-1] not in self.costs:
            smaller.pop()  # It was not asked about, since a smaller one was already too costly.
        choices = [*smaller, size]
        most = max(cap, min(map(self.tokens, choices)))
        return next(each for each in reversed(choices) if self.tokens(each) <= most)

    def _estimate(self, size: Size) -> int:
        """Errs on the high side: the costliest of the nearest samples counts, and more if the image is larger."""

        def distance(sample: Size) -> float:
            return math.hypot(math.log(sample.width / size.width), math.log(sample.height / size.height))

        nearest = heapq.nsmallest(_NEIGHBOURS, self.samples, key=distance)
        growth = max(1, size.area / max(sample.area for sample in nearest))
        return math.ceil(growth * max(self.samples[sample] for sample in nearest))
