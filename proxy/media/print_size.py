"""Finds print in an image and measures its lines. It needs no model, and takes a few hundredths of a second.

The image is read in narrow strips, so that columns and a slight slant do not matter. Within a strip, a line of print
is a short run of rows that cross many strokes, between rows that cross none but the rules of a table.
"""

import re
import statistics

import numpy
from numpy.typing import NDArray
from PIL import Image

from proxy.core.conversation import Size
from proxy.core.page_content import Area

_STRIP = 96  # pixels
_LONGEST_SHORT_SIDE = 1900  # A wider image is measured at a fraction of its size.
_CONTRAST = 48  # levels of grey
_FAINT_CONTRAST = 20
_COARSE_SIDE, _FINE_SIDE = 200, 800  # pixels
_RIM = 0.015
_SPECKS = 0.0003  # This is a share of the pixels.
_MOST_RULES = 3  # The rows beside a line may cross this many strokes.
_LINE = re.compile(rb"(?<=\x00)\x01{4,64}(?=\x00)")
_LEAST_LINES = 8  # These are counted strip by strip, so a caption of a few words is not enough.
# A line's core is the rows that its strokes would fill if each row had as many as the fullest. Unlike its full height,
# that is the same on a slant, and in a strip that happens to have no tall letter.
_LINE_TO_CORE = 1.55
_LEAST_SHARE = 0.05  # Among the strokes of a large photo, a few look like lines by chance.
_LEAST_BENDS = 0.12  # Letters curve and slant, and windows and railings do not.
_LEAST_STROKES = 52  # The rows of a line that half fills a strip cross this many in all, whatever its size.


def reduction(size: tuple[int, int]) -> int:
    return -(-min(size) // _LONGEST_SHORT_SIDE)


def line_height(image: Image.Image) -> float:
    """Returns the height of the smaller lines, in pixels, or 0 if there is no print. The print may lie on its side."""
    factor = reduction(image.size)
    grey = numpy.asarray(image.convert("L").reduce(factor), numpy.int16)
    # Seen from the side, each large letter looks like a short line. The real lines have far more strokes each.
    across, down = _lines(grey), _lines(numpy.ascontiguousarray(grey.T))
    lines = max(across, down, key=lambda found: sum(strokes**2 for _, strokes in found))
    heights = [height for height, _ in lines]
    return factor * statistics.quantiles(heights, n=3)[0] if len(heights) >= _LEAST_LINES else 0


def is_unmarked(image: Image.Image, must_be_flat: bool = False) -> bool:
    """Whether it has nothing but shade and specks, and perhaps a scanner's shadow at its rim.

    Print that shines through looks like print that has faded. Neither is allowed with `must_be_flat`.
    """
    if min(image.size) < _COARSE_SIDE // 4:
        return False
    inside = image.crop(Area(_RIM, _RIM, 1 - _RIM, 1 - _RIM).in_pixels(Size(*image.size))).convert("RGB")
    # From afar a speck fades, and a single digit does not. From near, there is no room for a faint word.
    if (_steps(inside, _COARSE_SIDE) > _CONTRAST).any():
        return False
    faint = _FAINT_CONTRAST / 2 if must_be_flat else _FAINT_CONTRAST
    return bool((_steps(inside, _FINE_SIDE) > faint).mean() <= _SPECKS)


def _steps(image: Image.Image, short_side: int) -> NDArray[numpy.int16]:
    """Returns how much each colour of each pixel differs from those near it, at about this size of the image."""
    levels = numpy.asarray(image.reduce(max(1, round(min(image.size) / short_side))), numpy.int16)
    down, across = levels[2:, 2:] - levels[:-2, 2:], levels[2:, 2:] - levels[2:, :-2]
    return numpy.asarray(numpy.maximum(abs(down), abs(across)))


def inked_rows(image: Image.Image) -> list[tuple[float, float]]:
    """Returns each run of rows that differ from the next, in fractions of the height. A frame makes no difference."""
    image = image.convert("L").reduce(reduction(image.size))
    grey = numpy.asarray(image, numpy.int16)
    changes = (abs(grey[2:] - grey[:-2]) > _CONTRAST).any(axis=1)
    runs = re.finditer(rb"\x01+(?:\x00{1,2}\x01+)*", changes.tobytes())
    return [(run.start() / image.height, (run.end() + 2) / image.height) for run in runs]


def _lines(grey: NDArray[numpy.int16]) -> list[tuple[float, int]]:
    """Returns the height of each line in each strip, and how many strokes its rows cross in all."""
    if min(grey.shape) < 8:
        return []
    rises = grey[:, 2:] - grey[:, :-2] > _CONTRAST
    starts = rises[:, 1:] & ~rises[:, :-1]  # Each stroke has one edge at which the grey rises.
    strips = range(0, starts.shape[1], _STRIP)
    strokes = numpy.add.reduceat(starts[1:], strips, axis=1, dtype=numpy.int16)
    bends = numpy.add.reduceat(starts[1:] & ~starts[:-1], strips, axis=1, dtype=numpy.int16)
    lines = []
    for left, row_strokes, row_bends in zip(strips, strokes.T, bends.T, strict=True):
        rules = _lowest_near(row_strokes)
        letters = row_strokes - rules
        for run in _LINE.finditer(((letters > 0) & (rules <= _MOST_RULES)).tobytes()):
            top, bottom = run.span()
            count = int(letters[top:bottom].sum())
            is_lettering = count >= _LEAST_STROKES and row_bends[top + 1 : bottom].sum() >= _LEAST_BENDS * count
            if is_lettering and _is_on_paper(grey[top : bottom + 2, left : left + _STRIP]):
                core = count / int(letters[top:bottom].max())
                lines.append((min(_LINE_TO_CORE * core, 1.3 * (bottom - top)), count))
    return lines if sum(count for _, count in lines) >= _LEAST_SHARE * strokes.sum() else []


def _is_on_paper(patch: NDArray[numpy.int16]) -> bool:
    """Whether its first and last rows are of one even tone, which also shows between the marks. Leaves have none."""
    is_paper = abs(patch - numpy.sort(patch[0])[patch.shape[1] // 2]) <= _FAINT_CONTRAST
    return bool(is_paper[[0, -1]].mean() >= 0.8 and is_paper.mean() >= 0.4)


def _lowest_near(counts: NDArray[numpy.int16], reach: int = 64) -> NDArray[numpy.int16]:
    """Returns for each row the lowest count in its own block of rows and in the blocks on both sides."""
    lows = numpy.pad(numpy.minimum.reduceat(counts, range(0, len(counts), reach)), 1, "edge")
    return numpy.repeat(numpy.minimum.reduce([lows[:-2], lows[1:-1], lows[2:]]), reach)[: len(counts)]
