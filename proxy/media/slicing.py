"""Cuts an image into slices across its long side, between its lines of text where it can."""

from collections.abc import Callable
from itertools import groupby

from PIL import Image, ImageChops, ImageStat

from proxy.core.conversation import Box, Size, Slices
from proxy.media import render

Span = tuple[int, int]  # The first position along the long side, and the one after the last.
_CONTRAST = 40  # Neighbouring pixels differ by more than this at the edge of a letter, and by less in noise or shade.
_LEAST_GAP = 3  # A few rows can be alike even in the middle of a line of text.


def boundaries(length: int, slices: Slices, find_gap: Callable[[Span], Span | None]) -> list[Span]:
    """Returns where each slice lies along the long side. `find_gap` gives a blank stretch within a window, if any.

    Neighbours share only that gap, so that no line is read twice. Without one they share the whole window, so that a
    line which one of them cuts is whole in the other.
    """
    windows = (index * (length - slices.overlap) // slices.count for index in range(1, slices.count))
    shared = [find_gap(window) or window for window in ((start, start + slices.overlap) for start in windows)]
    return list(zip([0, *(start for start, _ in shared)], [*(end for _, end in shared), length], strict=True))


def cut(image: Image.Image, slices: Slices, size: Size) -> list[tuple[Box, Image.Image]]:
    """Returns the slices of an upright image in reading order, each padded to `slices.size` and scaled to `size`."""
    is_tall = image.height >= image.width

    def box(span: Span) -> Box:
        return Box(0, span[0], image.width, span[1]) if is_tall else Box(span[0], 0, span[1], image.height)

    def find_gap(window: Span) -> Span | None:
        strip = image.crop(box(window)).convert("L")
        gap = _blank_rows(strip if is_tall else strip.transpose(Image.Transpose.TRANSPOSE))
        return (window[0] + gap[0], window[0] + gap[1]) if gap else None

    def scaled(region: Box) -> Image.Image:
        piece = _padded(image.crop(region), slices.size)
        return piece if piece.size == size else render.resize(piece, size)

    return [(region, scaled(region)) for region in map(box, boundaries(max(image.size), slices, find_gap))]


def _blank_rows(strip: Image.Image) -> Span | None:
    """Finds the emptiest run of rows that are alike. A frame, or the rules of a table, may run through it."""
    width, height = strip.size
    changes = _edges(strip.crop((0, 0, width, height - 1)), strip.crop((0, 1, width, height))).getprojection()[1]
    strokes = _edges(strip.crop((0, 0, width - 1, height)), strip.crop((1, 0, width, height)))
    runs = (list(rows) for changed, rows in groupby(range(height - 1), changes.__getitem__) if not changed)
    # A run's first and last rows are left to their own slices, since they may hold the faint rim of a letter.
    gaps = [(rows[0] + 1, rows[-1] + 1) for rows in runs if len(rows) >= _LEAST_GAP]

    def ink_then_narrowness(gap: Span) -> tuple[int, int]:
        middle = sum(gap) // 2
        return strokes.crop((0, middle, width - 1, middle + 1)).histogram()[255], gap[0] - gap[1]

    return min(gaps, key=ink_then_narrowness, default=None)


def _edges(one: Image.Image, neighbours: Image.Image) -> Image.Image:
    return ImageChops.difference(one, neighbours).point(lambda step: 255 if step > _CONTRAST else 0)


def _padded(piece: Image.Image, size: Size) -> Image.Image:
    if piece.size == size:
        return piece
    canvas = Image.new(piece.mode, size, tuple(ImageStat.Stat(piece).median))  # The median is the background.
    canvas.paste(piece)
    return canvas
