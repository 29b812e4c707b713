"""For each scheme, the geometries that may explain a survey, the likeliest first.

A candidate leaves out the wrappers, and need not be right: `fitting` holds each one against every probe.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from pydantic import TypeAdapter

from proxy.core.conversation import Size
from proxy.discovery.learning.cell_candidates import MOST_WRAPPERS, PATCHES_AND_MERGES, cells
from proxy.discovery.learning.clues import Clues
from proxy.discovery.learning.meters import SLACK_TOKENS
from proxy.models.geometry import AnyGeometry, Geometry
from proxy.models.geometry.base import grids_of

Costs = Mapping[Size, int]
_ANY_SCHEME = TypeAdapter[Geometry](AnyGeometry)

# Where counts cannot tell, the larger is taken, so that an image is never thought to lose more detail than it does.
_TILES = (1024, 980, 896, 768, 672, 640, 560, 512, 490, 448, 392, 384, 378, 364, 336, 224)
_COARSEST_CELL = 64
_TILE_LIMITS = (*range(2, 17), 18, 20, 24, 25, 32, 36, 40)
_MOST_ROW_TOKENS = 32
_NEVER = 1_000_000  # No probe reaches a limit of this size.


def fixed(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    side = math.isqrt(max(1, *costs.values()))
    patch = max(1, clues.sides[0] // side) if clues.sides else _COARSEST_CELL
    yield _of("fixed", tile=patch * side, patch=patch, wrappers=max(0, max(costs.values()) - side**2))


def rows(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    for (patch, merge), row_tokens in product(PATCHES_AND_MERGES, (0, 1)):
        plain = _of("rows", patch=patch, merge=merge, row_tokens=row_tokens, long_side=_NEVER)
        if _fits_small_images(plain, costs):
            sides = (*clues.limits, *range(patch * merge, 6200, patch * merge), *range(300, 6200, 4))
            yield from (plain.model_copy(update={"long_side": side}) for side in dict.fromkeys(sides))


def padded(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    for patch, merge in PATCHES_AND_MERGES:
        plain = _of("padded", patch=patch, merge=merge, max_patches=_NEVER)
        if _fits_small_images(plain, costs):
            for most, side in product((*clues.limits, _NEVER, *range(256, 65537, 256)), (None, 512)):
                yield plain.model_copy(update={"max_patches": most, "max_side_patches": side})


def _fits_small_images(unlimited: Geometry, costs: Costs) -> bool:
    return len({cost - (unlimited.tokens(size) or 0) for size, cost in costs.items() if max(size) <= 310}) == 1


def quota(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    most = max(costs.values())
    quotas = range(max(1, most - MOST_WRAPPERS), most * 11 // 10 + SLACK_TOKENS + 1)
    # Only the number of cells shows in the counts, and not their size.
    if 2 * min(costs.values()) > most:
        yield from _every("quota", patch=[16], merge=[3], cells=quotas)


def tiles(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    for tile, most, (least, is_gated) in product(_sides(clues), _TILE_LIMITS, ((1, False), (2, True), (2, False))):
        keys = {"tile": tile, "min_tiles": least, "max_tiles": most, "untiled_up_to": tile if is_gated else 0}
        layout = _of("tiles", tile_tokens=1, **keys)
        by_grid = _by_grid(layout, costs)
        for thumbnail in (True, False) if by_grid else ():
            if counts := _counts(by_grid, thumbnail):
                each, row, rest = counts
                is_like_a_tile = not thumbnail or -SLACK_TOKENS <= rest - each <= MOST_WRAPPERS or rest < 1
                found = {"tile_tokens": each, "row_tokens": row, "overview_tokens": None if is_like_a_tile else rest}
                for images in (None, 2, 3):
                    yield layout.changed(found | {"thumbnail": thumbnail, "untiled_from": images})


def cover(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    layouts = _every("cover", tile_tokens=[1], tile=_sides(clues), max_tiles=_TILE_LIMITS, enlarges_most=(False, True))
    for layout in layouts:
        if counts := _counts(_by_grid(layout, costs)):
            yield layout.changed(_with_separators(counts))


def splits(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    for tile, along in product(_sides(clues), range(2, 9)):
        layout = _of("splits", tile=tile, long_side=along * tile, tile_tokens=1)
        if counts := _counts(_by_grid(layout, costs)):
            yield layout.changed(_with_separators(counts) | {"row_tokens": counts[1]})


def _with_separators(counts: tuple[int, int, int]) -> dict[str, int]:
    """What a tile costs beyond the overview is put down to separators."""
    each, _, rest = counts
    tile_tokens = max(1, min(each, rest))
    return {"tile_tokens": tile_tokens, "tile_separators": each - tile_tokens}


def _by_grid(layout: Geometry, costs: Costs) -> dict[Size, int]:
    """The cost of each grid of the layout. It is empty if one grid would have two costs."""
    by_grid: dict[Size, int] = {}
    for size, cost in costs.items():
        if by_grid.setdefault(layout.grid(size) or Size(1, 1), cost) != cost:
            return {}
    return by_grid


def _counts(by_grid: Mapping[Size, int], overview: bool = True) -> tuple[int, int, int] | None:
    """The tokens of a tile, of the end of a row, and of the rest, if every cost is a sum of those."""
    lone = (0 if overview else 1, 0)
    points = sorted(((grid.area, grid.height) if grid.area > 1 else lone, cost) for grid, cost in by_grid.items())
    if not points or points[0][0][0] == points[-1][0][0]:
        return None
    ((fewest, its_rows), least), ((most, their_rows), highest) = points[0], points[-1]
    for row in range(_MOST_ROW_TOKENS + 1):
        each = (highest - least - row * (their_rows - its_rows)) // (most - fewest)
        rest = least - each * fewest - row * its_rows
        if each > 0 and all(cost == each * tiles + row * rows + rest for (tiles, rows), cost in points):
            return each, row, rest
    return None


def canvas(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    # The cheapest image is an overview and one tile, each a square of tokens with an end to each row.
    side = max(1, math.isqrt(max(0, min(costs.values())) // 2))
    for tile, most in product(_sides(clues), _TILE_LIMITS):
        keys: dict[str, Any] = {"tile": [tile], "canvases": [_canvases(tile, grids_of(1, most))]}
        yield from _every("canvas", tokens_per_side=[side], untiled_from=(_NEVER, 2, 3), **keys)


def anyres(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    layouts = [[Size(2, 1), Size(1, 2), Size(2, 2), Size(1, 3), Size(3, 1)]]
    layouts += [[Size(x, y) for y in range(1, side + 1) for x in range(1, side + 1)] for side in range(2, 7)]
    layouts += [sorted(grids_of(1, most), key=lambda grid: grid.height) for most in (4, 6, 9, 10, 12)]
    for tile in _sides(clues):
        canvases = [_canvases(tile, grids) for grids in layouts]
        yield from _every("anyres", tile=[tile], patch=(14, 16), canvases=canvases, pooled_to_tiles=(None, 9))


def _canvases(tile: int, grids: Iterable[Size]) -> list[Size]:
    return [grid.scaled(tile) for grid in grids]


def spread(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    return _every("spread", tile=(*clues.sides, 448, 336), tokens_per_side=range(8, 25), max_tiles=_TILE_LIMITS)


def slices(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    keys: dict[str, Any] = {"tile": (*clues.sides, 448), "max_slices": (1, *_TILE_LIMITS)}
    yield from _every("slices", view_tokens=(64, 96), **keys)
    yield from _every("slices", merge=(4, 2), **keys)


def crops(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    if min(costs.values()) > 256:
        tile = clues.sides[0] if clues.sides else 896
        yield from _every("crops", max_crops=range(2, 17), tile=[tile], tile_tokens=[256], cropping=[True])


def mosaic(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    return _every(
        "mosaic",
        patch=[16],
        merge=[2],
        tile=[512],
        min_cells=(64, 32, 128),
        max_cells=(256, 128, 512, 1024),
        max_tiles=(1, *_TILE_LIMITS),
        tolerance=(2.0, 1.5),
        thumbnail=(True, False),
    )


def windows(costs: Costs, clues: Clues) -> Iterator[Geometry]:
    # The processor has these numbers in its code, and no setting changes them.
    yield _of("windows", tile=728, tile_tokens=169, window=504, window_tokens=81, long_side=3024, wrappers=2)


def _sides(clues: Clues) -> list[int]:
    return list(dict.fromkeys((*clues.sides, *_TILES)))


def _of(scheme: str, **keys: Any) -> Geometry:
    """Returns the geometry that a profile with these keys would have."""
    return _ANY_SCHEME.validate_python({"scheme": scheme, "wrappers": 0} | keys)


def _every(scheme: str, **values: Iterable[Any]) -> Iterator[Geometry]:
    """Yields the scheme with every combination of the values."""
    for combination in product(*values.values()):
        yield _of(scheme, **dict(zip(values, combination, strict=True)))


# The first of these whose fit is verified wins.
BY_SCHEME: tuple[Callable[[Costs, Clues], Iterable[Geometry]], ...] = (
    *(fixed, cells, rows, padded, quota, windows, crops, slices, mosaic),
    *(splits, spread, tiles, cover, canvas, anyres),
)
