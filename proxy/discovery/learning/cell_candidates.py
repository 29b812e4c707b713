"""Candidates of the scheme `cells`. Its two pixel limits can be any number, so they are solved for and not guessed."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product

from proxy.core.conversation import Size
from proxy.discovery.learning.clues import Clues
from proxy.discovery.learning.meters import SLACK_TOKENS
from proxy.models.geometry.cells import Cells

PATCHES_AND_MERGES = ((14, 2), (16, 2), (14, 1), (16, 1), (14, 3), (16, 3), (14, 4), (16, 4))
MOST_WRAPPERS = 32
NO_LIMIT = 1 << 27  # This stands for a limit on pixels that no probe reached.
_THIN_RULES: tuple[dict[str, bool], ...] = (
    {},
    {"keeps_a_cell": True},
    {"enlarges_thin": True},
    {"enlarges_thin": True, "rounds_enlarged": True},
)
_ROUND = 2**26 * 3**2 * 5**4 * 7**2  # Limits in use are products of these factors, such as 1280 * 28 * 28.
_RIVALS = 8


def cells(costs: Mapping[Size, int], clues: Clues) -> Iterator[Cells]:
    for patch, merge in PATCHES_AND_MERGES:
        for rounds_as_c, row_tokens in product((False, True), (0, 1)):
            layout = partial(Cells, scheme="cells", patch=patch, merge=merge, wrappers=0)
            make = partial(layout, row_tokens=row_tokens, rounds_as_c=rounds_as_c)
            plain = make(min_pixels=1, max_pixels=NO_LIMIT)
            thick = {size: cost for size, cost in costs.items() if min(size) >= plain.cell}
            # A probe between the limits shows the wrappers. If the limits are too close for one, two are tried.
            offsets = {2} | {cost - plain.cost_within(size, 1, NO_LIMIT) for size, cost in thick.items()}
            for offset in sorted(offset for offset in offsets if -SLACK_TOKENS <= offset <= MOST_WRAPPERS):
                if not _limits(plain, thick, offset):
                    continue
                for rule in _THIN_RULES:
                    if limits := _limits(plain.changed(rule), costs, offset):
                        usual_floors = [plain.cell**2 << doublings for doublings in range(12)]
                        floors, ceilings = _likeliest(limits[0], clues, usual_floors), _likeliest(limits[1], clues)
                        yield from (make(min_pixels=floors[0], max_pixels=most, **rule) for most in ceilings)
                        yield from (make(min_pixels=least, max_pixels=ceilings[0], **rule) for least in floors[1:])


def _limits(plain: Cells, costs: Mapping[Size, int], offset: int) -> tuple[range, range] | None:
    """The lower and the upper limits that give these costs, or None if there are none."""
    floors = ceilings = range(1, NO_LIMIT + 1)
    for size, measured in costs.items():
        cost, unlimited = measured - offset, plain.cost_within(size, 0, NO_LIMIT)
        # Either limit is found on its own: as it rises, the cost of an image never falls.
        floors = _giving(floors, max(cost, unlimited), partial(plain.cost_within, size, most=NO_LIMIT))
        ceilings = _giving(ceilings, min(cost, unlimited), partial(plain.cost_within, size, 0))
        if not floors or not ceilings or floors[0] > ceilings[-1]:
            return None
    return floors, ceilings


def _giving(values: range, cost: int, cost_at: "partial[int]") -> range:
    if cost_at(values[0]) == cost == cost_at(values[-1]):
        return values
    return values[bisect_left(values, cost, key=cost_at) : bisect_right(values, cost, key=cost_at)]


def _likeliest(values: range, clues: Clues, usual: Sequence[int] = ()) -> list[int]:
    """The likeliest of the values comes first. The others are spread over the range, for probes to tell them apart."""
    # Some processors state their limits for two copies of the image.
    stated = [value for limit in clues.limits for value in (limit, limit // 2) if value in values]
    stated += [value for value in usual if value in values]
    if values[-1] == NO_LIMIT:
        return [*stated, NO_LIMIT, values[0]]
    step = 1 << max(0, len(values).bit_length() - 12)
    multiples = range(math.ceil(values[0] / step) * step, values.stop, step)
    roundest = max(multiples, key=lambda value: math.gcd(value, _ROUND))
    spread = values[:: math.ceil(len(values) / _RIVALS)]
    return list(dict.fromkeys([*stated, roundest, *spread, values[-1]]))
