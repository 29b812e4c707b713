"""Judges what a PDF says of a page: whether its text is real, which way is up, and how large it is to be drawn."""

import math
import re
import statistics
from collections import Counter

from proxy.core.conversation import Size
from proxy.core.page_content import WHOLE, Area, Line, TextLayer

Edges = tuple[float, float, float, float]
LARGEST = Size(2560, 2560)
_LARGEST_ROLL = Size(1280, 12800)  # A receipt, or a web page saved as one sheet, keeps enough width to be sliced.
_USUAL_SCALE = 150 / 72  # pixels to a point
_USUAL_LONG_SIDE = 1650  # A letter page is this long at the usual scale.
_LEAST_LINE_PIXELS = 9.5
_BODY_OF_A_LINE = 0.8  # This much of the box around a line is what `print_size` would measure in the pixels.
_SCAN_SHARE = 0.5  # A picture that covers this much of a page is taken for a scan of it.
# A font that does not say which letters it shows gives control characters, or those for private use.
_UNMAPPED = re.compile("[\x00-\x08\x0e-\x1f\ud800-\uf8ff\ufffd]")
_MOST_UNMAPPED = 0.1


def of(
    points: tuple[float, float],
    lines: list[tuple[Edges, str, int]],
    pictures: list[tuple[Edges, int]],
    drawings: int,
    has_figure: bool,
) -> TextLayer:
    """Takes what `pdf_process.contents` returns."""
    shown = [(Line(Area(*edges), text.rstrip()), turn) for edges, text, turn in lines if WHOLE.holds(Area(*edges))]
    turns, heights = Counter[int](), list[float]()
    for line, turn in shown:
        turns[turn] += len(line.text)
        heights += [line.area.width * points[0] if turn % 180 else line.area.height * points[1]] * len(line.text)
    text = "".join(line.text for line, _ in shown)
    is_real = len(_UNMAPPED.findall(text)) <= _MOST_UNMAPPED * len(text)
    height = _BODY_OF_A_LINE * statistics.quantiles(heights)[0] if len(heights) > 1 else 0
    size = in_pixels(*points, _scale(points, height, pictures))
    return TextLayer(
        size=size,
        lines=tuple(Line(line.area, _UNMAPPED.sub(" ", line.text)) for line, _ in shown) if is_real else (),
        pictures=tuple(Area(*edges) for edges, _ in pictures),
        turn=max(turns, key=turns.__getitem__, default=0),
        print_height=height * size.width / points[0],
        is_only_text=is_real and not has_figure and bool(shown or not (pictures or drawings)),
    )


def in_pixels(width: float, height: float, scale: float = _USUAL_SCALE) -> Size:
    size = Size(max(1, round(width * scale)), max(1, round(height * scale)))
    return size.fitted_in(_LARGEST_ROLL if size.height >= 4 * size.width else LARGEST)


def _scale(points: tuple[float, float], line_height: float, pictures: list[tuple[Edges, int]]) -> float:
    """A scan gets its own resolution, and small print enough to be read. Nothing is drawn smaller than is usual."""
    shares = ((Area(*edges).width * Area(*edges).height, pixels) for edges, pixels in pictures)
    scans = [math.sqrt(pixels / share / math.prod(points)) for share, pixels in shares if share >= _SCAN_SHARE]
    # Some programs give a scan's page a point for each pixel, which the usual scale would only blow up.
    usual = min(_USUAL_SCALE, _USUAL_LONG_SIDE / max(points)) if scans else _USUAL_SCALE
    return max(usual, *scans, _LEAST_LINE_PIXELS / line_height if line_height else 0)
