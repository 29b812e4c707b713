"""Finds print in an image and measures its lines. It needs no model, and takes a few hundredths of a second.

The image is read in narrow strips, so that columns and a slight slant do not matter. Within a strip, a line of print
is a short run of rows that cross many strokes, between rows that cross none but the rules of a table.
"""

import re
import statistics

import numpy
from numpy.typing import NDArray
from PIL import Image

_STRIP = 96  # pixels
_LONGEST_SHORT_SIDE = 2200  # A wider image is measured at a fraction of its size.
_CONTRAST = 48  # levels of grey
_FAINT_CONTRAST = 20
_MOST_RULES = 3  # The rows beside a line may cross this many strokes.
_LINE = re.compile(rb"(?<=\x00)\x01{4,64}(?=\x00)")
_LEAST_LINES = 8  # These are counted strip by strip, so a caption of a few words is not enough.
_LEAST_SHARE = 0.05  # Among the strokes of a large photo, a few look like lines by chance.
_LEAST_BENDS = 0.12  # Letters curve and slant, and windows and railings do not.
_LEAST_STROKES = 52  # The rows of a line that half fills a strip cross this many in all, whatever its size.


def line_height(image: Image.Image) -> float:
    """Returns the height of the smaller lines, in pixels, or 0 if there is no print. The print may lie on its side."""
    factor = -(-min(image.size) // _LONGEST_SHORT_SIDE)
    grey = numpy.asarray(image.convert("L").reduce(factor), numpy.int16)
    heights = max(_heights(grey), _heights(numpy.ascontiguousarray(grey.T)), key=len)
    return factor * statistics.quantiles(heights, n=3)[0] if len(heights) >= _LEAST_LINES else 0


def ink_share(image: Image.Image) -> float:
    """Returns the share of the pixels that lie at a mark. Shade, stains and print that shines through are too soft."""
    grey = numpy.asarray(image.convert("L"), numpy.int16)
    steps = numpy.maximum(abs(grey[3:, 3:] - grey[:-3, 3:]), abs(grey[3:, 3:] - grey[3:, :-3]))
    return float((steps > _FAINT_CONTRAST).mean()) if steps.size else 1


def _heights(grey: NDArray[numpy.int16]) -> list[int]:
    if min(grey.shape) < 8:
        return []
    rises = grey[:, 2:] - grey[:, :-2] > _CONTRAST
    starts = rises[:, 1:] & ~rises[:, :-1]  # Each stroke has one edge at which the grey rises.
    strips = range(0, starts.shape[1], _STRIP)
    strokes = numpy.add.reduceat(starts[1:], strips, axis=1, dtype=numpy.int16)
    bends = numpy.add.reduceat(starts[1:] & ~starts[:-1], strips, axis=1, dtype=numpy.int16)
    heights, in_lines = [], 0
    for left, row_strokes, row_bends in zip(strips, strokes.T, bends.T, strict=True):
        rules = _lowest_near(row_strokes)
        letters = row_strokes - rules
        for run in _LINE.finditer(((letters > 0) & (rules <= _MOST_RULES)).tobytes()):
            top, bottom = run.span()
            count = letters[top:bottom].sum()
            is_lettering = count >= _LEAST_STROKES and row_bends[top + 1 : bottom].sum() >= _LEAST_BENDS * count
            if is_lettering and _is_on_paper(grey[top : bottom + 2, left : left + _STRIP]):
                heights.append(bottom - top)
                in_lines += int(count)
    return heights if in_lines >= _LEAST_SHARE * strokes.sum() else []


def _is_on_paper(patch: NDArray[numpy.int16]) -> bool:
    """Whether its first and last rows are of one even tone, which also shows between the marks. Leaves have none."""
    is_paper = abs(patch - numpy.sort(patch[0])[patch.shape[1] // 2]) <= _FAINT_CONTRAST
    return bool(is_paper[[0, -1]].mean() >= 0.8 and is_paper.mean() >= 0.4)


def _lowest_near(counts: NDArray[numpy.int16], reach: int = 64) -> NDArray[numpy.int16]:
    """Returns for each row the lowest count in its own block of rows and in the blocks on both sides."""
    lows = numpy.pad(numpy.minimum.reduceat(counts, range(0, len(counts), reach)), 1, "edge")
    return numpy.repeat(numpy.minimum.reduce([lows[:-2], lows[1:-1], lows[2:]]), reach)[: len(counts)]
