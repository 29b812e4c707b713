"""The sizes at which an engine is probed. They are the same everywhere, so that all replicas learn the same."""

import math
import random
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache

from proxy.core.conversation import Size
from proxy.models.geometry import Geometry


def _sizes(text: str) -> tuple[Size, ...]:
    return tuple(Size(*map(int, word.split("x"))) for word in text.split())


SMALL = Size(301, 227)
PHOTO = Size(4032, 3024)
# Other settings of a processor change the cost of at least one of these, or of the photo.
CHECKS = (SMALL, *_sizes("100x75 1000x700 420x1260 1920x96"))
FEW_CHECKS = _sizes("1000x700 420x1260")  # With SMALL, these stand for them where probes are costly.
# It shows how half a cell is rounded: its width ends in one of 28 pixels, and its height in one of 32.
HALF_CELLS = Size(1246, 976)
SURVEY = (
    *CHECKS,
    *_sizes("16x16 40x33 64x64 150x170 11x300 500x13 900x27"),  # tiny, and thinner than a cell
    *_sizes("225x225 337x337 450x450 555x555 641x641 770x770 1030x1030 1400x1400"),  # just over the usual tiles
    *_sizes("500x375 620x310 810x605 1111x613 1366x768 1500x1150 1700x570 2048x1536"),
    *_sizes("250x380 397x794 595x842 720x1600 930x1240 1191x1684 330x2000"),
    *_sizes("400x70 760x130 1250x310 2500x350 90x800 150x1700"),
    *_sizes("2900x1900 8000x700 2480x3508 5003x3701"),  # The last is beyond every pixel limit in use.
)
FEW_SURVEY = (SMALL, *FEW_CHECKS, HALF_CELLS, *_sizes("40x33 1500x1150 2048x1536"))  # This is for costly probes.
FEW_FRESH = (_sizes("620x310 1366x768"), _sizes("397x794 1191x1684"), _sizes("555x555 1700x570"))  # These verify it.
GROUPS = (_sizes("900x600 500x1000"), _sizes("850x420 400x800 790x790"))  # Each is one prompt.


@cache
def pool() -> tuple[Size, ...]:
    """Sizes of every scale and shape, in no order. Candidates are compared on them, and verified on some."""
    chance = random.Random(0)

    def between(least: int, most: int) -> int:
        return round(least * math.pow(most / least, chance.random()))

    def just_over_a_ratio() -> Size:
        long, tiles = between(1100, 2000), chance.randint(2, 8)
        return Size(long, long * chance.randrange(1, tiles) // tiles + 1)

    sides = [(8, 3000)] * 3 + [(200, 2000)] * 4 + [(1000, 4000)] * 2 + [(3300, 4500)]
    every = [Size(between(*limits), between(*limits)) for limits in sides * 50]
    every += [just_over_a_ratio() for _ in range(100)]
    return tuple(size for size in every if max(size) <= 100 * min(size))


def around_steps(geometry: Geometry) -> Iterator[Size]:
    """Yields pairs of sizes that are a pixel apart, and between which the geometry predicts the cost to change."""
    paths: list[Callable[[int], Size]] = [
        lambda side: Size(side, side),
        lambda side: Size(side * 2 // 3, side),
        lambda side: Size(1500, side),
    ]
    for path in paths:
        line = [path(side) for side in range(120, 1500)]
        for walk in (line, line[::-1]):
            step = _first_step(geometry, walk)
            if step < len(walk):
                yield from walk[step - 1 : step + 1]


def _first_step(geometry: Geometry, walk: list[Size]) -> int:
    first = geometry.tokens(walk[0])
    return bisect_left(walk, True, key=lambda size: geometry.tokens(size) != first)
