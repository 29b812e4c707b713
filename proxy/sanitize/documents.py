"""How much of its resolution an image needs for its print to be read, and which slices would keep that much.

*Detail* is the share of an image's resolution that reaches the vision encoder.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace

from proxy.core.conversation import Size, Slices, Visual
from proxy.models.geometry import Geometry

# Print can be read while its lines are this many pixels high, as those of 10-point type are at 70 dpi.
# `scripts/benchmark readability` measures that.
_LEGIBLE_HEIGHT = 7
_COMFORT = 1.5  # Slices aim at this many times the least that can be read.
_NEARLY = 0.9
_MOST_SLICES = 64


def has_print(visual: Visual) -> bool:
    return visual.frames[0].print_height > 0


def legible_detail(print_height: float) -> float:
    """The detail below which print is lost. Print that was too small as it came needs nearly all that it has."""
    return min(_LEGIBLE_HEIGHT / print_height, _NEARLY) if print_height else 0


def detail(geometry: Geometry, visual: Visual, images: int) -> float:
    """An image counts as having no detail left if the processor crops it."""
    return 0 if geometry.crop(visual.size) else geometry.detail(visual.unscaled, visual.size, images)


def loses_detail(geometry: Geometry, visual: Visual, images: int) -> bool:
    return detail(geometry, visual, images) < _NEARLY


def is_illegible(geometry: Geometry, visual: Visual, images: int) -> bool:
    return has_print(visual) and detail(geometry, visual, images) < legible_detail(visual.frames[0].print_height)


def floor_tokens(geometry: Geometry, original: Size, size: Size, legible: float) -> int:
    """The lowest cap that leaves an image, now at `size`, `legible` detail. If it has less already, it keeps that."""
    wanted = min(legible, geometry.detail(original, size))

    def is_enough(cap: int) -> bool:
        return geometry.detail(original, geometry.in_range(geometry.shrink(size, cap))) >= wanted

    return bisect_left(range(geometry.tokens(size) or 0), True, lo=1, key=is_enough)


def best_slices(
    geometry: Geometry, visual: Visual, unsliced: float, most: int, detail_of: Callable[[Slices], float]
) -> Slices | None:
    """Returns the fewest slices that read about as well as any, if they make the print legible or twice as large."""
    legible = legible_detail(visual.frames[0].print_height)
    candidates = _candidates(geometry, visual.original, min(most, _MOST_SLICES))
    kept = {each: min(detail_of(each), _COMFORT * legible) for each in candidates}
    enough = max(kept.values(), default=0) * _NEARLY
    chosen = next((each for each in kept if kept[each] >= enough), None)
    return chosen if chosen and (kept[chosen] >= legible or kept[chosen] > 2 * unsliced) else None


def _candidates(geometry: Geometry, whole: Size, most: int) -> Iterator[Slices]:
    """Yields ever more slices, until they are about half as long as they are wide."""
    for count in range(2, min(most, 2 * max(whole) // min(whole)) + 1):
        slices = Slices.of(whole, count)
        if geometry.crop(slices.size):  # Nothing is cropped from a square.
            slices = replace(slices, size=Size(max(slices.size), max(slices.size)))
        yield slices
