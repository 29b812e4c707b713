"""How much of its resolution a page or a long, thin image needs to be read, and which slices would keep that much.

*Detail* is the share of an image's resolution that reaches the vision encoder. docs/quality.md has the measurements.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace

from proxy.core.conversation import Size, Slices, Visual
from proxy.models.geometry import Geometry

PAGE_DETAIL = 0.5  # A PDF is drawn at 150 dpi, and print of 10 points needs 75.
_SCAN_PIXELS = 620  # A sheet of A4 paper is this wide at 75 dpi.
_MOST_SLICES = 64
_PAPER_ASPECTS = (11 / 8.5, math.sqrt(2), 14 / 8.5)  # letter, the A and B series, and legal
_PAPER_TOLERANCE = 0.015
_THIN_ASPECT = 4  # Phones' screenshots reach 2.3, and the widest monitors 3.6.
_PAGE_ASPECT = 1.5
_LINE_PIXELS = 16  # A narrower strip holds no text.
_AMPLE_PIXELS = 1600  # More pixels than these across a document make it no easier to read.
_NEARLY = 0.9
_WORTHWHILE_GAIN = 1.25


def is_thin(size: Size) -> bool:
    return min(size) >= _LINE_PIXELS and max(size) >= _THIN_ASPECT * min(size)


def is_thin_image(visual: Visual) -> bool:
    return not visual.is_video and is_thin(visual.original)


def is_document(visual: Visual) -> bool:
    return visual.is_scan or visual.is_slice or visual.frames[0].is_page or is_thin_image(visual)


def could_be_scan(visual: Visual) -> bool:
    """Whether it has the shape of a sheet of paper, and only its pixels can tell whether it is one."""
    aspect = max(visual.original) / min(visual.original)
    is_sheet = any(math.isclose(aspect, paper, rel_tol=_PAPER_TOLERANCE) for paper in _PAPER_ASPECTS)
    return is_sheet and not (visual.is_video or is_document(visual))


def ample_detail(size: Size) -> float:
    return min(1, _AMPLE_PIXELS / min(size))


def legible_detail(visual: Visual) -> float:
    """The detail below which a document's ordinary print is lost."""
    if visual.frames[0].is_pdf_page:
        return PAGE_DETAIL
    if visual.is_slice or is_thin(visual.original):
        return ample_detail(visual.original) / 2
    return min(_SCAN_PIXELS / min(visual.original), _NEARLY)


def detail(geometry: Geometry, visual: Visual, images: int) -> float:
    """A document counts as having no detail left if the processor crops it."""
    return 0 if geometry.crop(visual.size) else geometry.detail(visual.unscaled, visual.size, images)


def is_illegible(geometry: Geometry, visual: Visual, images: int) -> bool:
    return is_document(visual) and detail(geometry, visual, images) < legible_detail(visual)


def floor_tokens(geometry: Geometry, original: Size, size: Size, legible: float) -> int:
    """The lowest cap that leaves an image, now at `size`, `legible` detail. If it has less already, it keeps that."""
    wanted = min(legible, geometry.detail(original, size))

    def is_enough(cap: int) -> bool:
        return geometry.detail(original, geometry.in_range(geometry.shrink(size, cap))) >= wanted

    return bisect_left(range(geometry.tokens(size) or 0), True, lo=1, key=is_enough)


def best_slices(
    geometry: Geometry, whole: Size, unsliced: float, most: int, detail_of: Callable[[Slices], float]
) -> Slices | None:
    """Returns the fewest slices that keep nearly as much detail as any, if that is well above the `unsliced` detail."""
    chosen = _fewest(_candidates(geometry, whole, 2, min(most, _MOST_SLICES)), whole, detail_of)
    return chosen if chosen and detail_of(chosen) > unsliced * _WORTHWHILE_GAIN else None


def slices_for_calls(geometry: Geometry, whole: Size, most: int) -> Slices | None:
    """Returns the slices of a thin image for one call each. They have the shape of a page, or a squarer one."""
    if not is_thin(whole):
        return None
    fewest = min(math.ceil(max(whole) / min(whole) / _PAGE_ASPECT), most)
    candidates = _candidates(geometry, whole, fewest, most)
    return _fewest(candidates, whole, lambda each: geometry.detail(each.size, geometry.in_range(each.size)))


def _fewest(candidates: Iterator[Slices], whole: Size, detail_of: Callable[[Slices], float]) -> Slices | None:
    kept = {each: min(detail_of(each), ample_detail(whole)) for each in candidates}
    enough = max(kept.values(), default=0) * _NEARLY
    return next((each for each in kept if kept[each] >= enough), None)


def _candidates(geometry: Geometry, whole: Size, fewest: int, most: int) -> Iterator[Slices]:
    """Yields ever more slices, until they are about half as long as they are wide."""
    for count in range(fewest, min(most, 2 * max(whole) // min(whole)) + 1):
        slices = Slices.of(whole, count)
        if geometry.crop(slices.size):  # Nothing is cropped from a square.
            slices = replace(slices, size=Size(max(slices.size), max(slices.size)))
        yield slices
