"""What probes have shown of one model's image costs, and whether a geometry explains all of it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from proxy.core.conversation import Size
from proxy.discovery.learning.meters import SLACK_TOKENS, Meter, TooLong
from proxy.engines.base import EngineQuery
from proxy.models.geometry import Geometry


@dataclass
class Survey:
    """The probes of one round of learning. They are sent one at a time, and none is sent twice."""

    meter: Meter
    query: EngineQuery
    costs: dict[Size, int] = field(default_factory=dict)
    too_long: set[Size] = field(default_factory=set)
    groups: dict[tuple[Size, ...], int] = field(default_factory=dict)  # These were several images in one prompt.
    asked: set[Size] = field(default_factory=set)

    def is_open(self, size: Size) -> bool:
        """Whether a probe of this size may still be sent."""
        return size not in self.asked and self.meter.takes(size)

    async def add(self, sizes: Iterable[Size]) -> None:
        for size in filter(self.is_open, sizes):
            self.asked.add(size)
            try:
                cost = await self.meter.cost(self.query, size)
            except TooLong:
                self.too_long.add(size)
                continue
            if cost is not None:
                self.costs[size] = cost

    async def add_group(self, sizes: Sequence[Size]) -> None:
        with suppress(TooLong):
            cost = await self.meter.cost(self.query, *sizes)
            if cost is not None:  # The engine may take only one image in a prompt.
                self.groups[tuple(sizes)] = cost

    def offset(self, geometry: Geometry) -> int | None:
        """The number of tokens by which every probe costs more than the geometry says, or None if there is none."""
        offset = None
        for size, cost in self.costs.items():
            predicted = geometry.tokens(size)
            if predicted is None or offset not in (None, cost - predicted):
                return None
            offset = cost - predicted
        if offset is None:
            return None
        if any((geometry.tokens(size) or 0) + offset <= max(self.costs.values()) for size in self.too_long):
            return None
        for sizes, cost in self.groups.items():
            together = sum((geometry.tokens(size, len(sizes)) or 0) + offset for size in sizes)
            if abs(cost - together) > SLACK_TOKENS * (len(sizes) - 1):  # A template may put text between images.
                return None
        return offset

    def agrees_with(self, geometry: Geometry) -> bool:
        """Whether the geometry gives every cost, but for what the template writes beside each image alike."""
        offset = self.offset(geometry)
        return offset is not None and abs(offset) <= SLACK_TOKENS
