"""Finds the lines of a scan or a photo, tells which way is up, and reads a sample of them. It needs the extra.

Reading a whole page would take six seconds of CPU. Finding its lines takes half of one, and so does the sample.
"""

import math
import os
import re
import threading
from bisect import bisect
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import accumulate
from typing import Any

import numpy
from PIL import Image

from proxy.core.conversation import Size
from proxy.core.page_content import Area, SeenLine
from proxy.media import interruption

Point = tuple[float, float]
_USUAL_PIXELS, _MOST_PIXELS = 750_000, 5_000_000
_LEAST_LINE_PIXELS = 7  # The detector misses lines that are lower than this.
_LEAST_SIDE = 32  # The detector enlarges a thinner image to this.
_READER_HEIGHT = 48  # pixels
# Reading costs by the length of a piece, which is counted in heights of its line. A shorter one is padded to this.
_PIECE_LENGTH, _PIECES = 6.6, 20
_VOTES = 5
_LEAST_CONFIDENCE = 0.9
_PADDING = 0.4  # A box is longer than its text by this share of its height.
_UPRIGHT_SCRIPTS = re.compile("[\u3040-\u30ff\u3400-\u9fff]")  # Chinese and Japanese are also printed in columns.
_loading = threading.Lock()


@dataclass(frozen=True)
class Sighting:
    """What the detector saw. The lines' areas are those on the upright image."""

    lines: tuple[SeenLine, ...] = ()
    turn: int = 0
    is_legible: bool = True  # It is not if the script is one that the reader does not know, or the print is too fine.


@dataclass(frozen=True)
class _Quad:
    """The corners of a line, clockwise from the one where its text begins."""

    corners: tuple[Point, ...]

    @property
    def length(self) -> float:
        return math.dist(*self.corners[:2]) / max(1, math.dist(*self.corners[1:3]))

    def turned(self, degrees: int) -> "_Quad":
        """Returns it as it is read if the image has to be turned clockwise by this much."""
        steps = -degrees // 90 % 4
        return _Quad(self.corners[steps:] + self.corners[:steps])

    def piece(self, image: Image.Image, start: float = 0, length: float = _PIECE_LENGTH) -> Image.Image:
        """Cuts a piece out and straightens it. It is moved back as far as it would reach beyond the line's end."""
        length = min(length, self.length)
        first = max(0, min(start, self.length - length)) / self.length
        last, (a, b, c, d) = first + length / self.length, numpy.array(self.corners)
        corners = (a + (b - a) * first, d + (c - d) * first, d + (c - d) * last, a + (b - a) * last)
        height = max(_READER_HEIGHT, round(math.dist(b, c)))
        size = (max(1, round(length * height)), height)
        return image.transform(size, Image.Transform.QUAD, tuple(numpy.ravel(corners)), Image.Resampling.BICUBIC)

    def area(self, size: Size) -> Area:
        points = ((x / size.width, y / size.height) for x, y in self.corners)
        return Area.around(Area(*point, *point) for point in points)


def available() -> bool:
    return all(map(find_spec, ("rapidocr", "onnxruntime")))


def look_at(image: Image.Image, print_height: float, skipped: list[Area], turn: int | None = None) -> Sighting:
    """Lines in the `skipped` areas are known already. If the `turn` is given, it is not looked for."""
    size, image = Size(*image.size), image.convert("RGB")
    scale = max(math.sqrt(_USUAL_PIXELS / size.area), _LEAST_LINE_PIXELS / print_height if print_height else 0)
    small = size.scaled(min(scale, 1))
    if small.area * max(1, _LEAST_SIDE / min(small)) ** 2 > _MOST_PIXELS:
        return Sighting(is_legible=False)
    boxes = _model("det")(image.resize(small, Image.Resampling.BILINEAR, reducing_gap=2)).boxes
    factors = (size.width / small.width, size.height / small.height)
    quads = [_Quad(tuple(map(tuple, (box * factors).tolist()))) for box in (() if boxes is None else boxes)]
    quads = [quad for quad in quads if not any(area.holds(quad.area(size)) for area in skipped)]
    if not quads:
        return Sighting()
    turn = _turn(image, quads) if turn is None else turn
    return _read(image, [quad.turned(turn) for quad in quads], turn)


def _turn(image: Image.Image, quads: list[_Quad]) -> int:
    """The shape of the lines shows whether the page lies on its side, and a small model which end of them is up."""
    across, down = (sum(max(0, quad.turned(each).length - 2) for quad in quads) for each in (0, 90))
    is_sideways = down > across
    turn = 90 if is_sideways else 0
    longest = sorted((quad.turned(turn) for quad in quads), key=lambda quad: -quad.length)[:_VOTES]
    votes = [_model("cls")(quad.piece(image, length=4)).cls_res[0][0] == "180" for quad in longest]
    turn += 180 if 2 * sum(votes) > len(votes) else 0
    if not turn:
        return 0
    # An upright page that is turned would be ruined, so the reader has to confirm it.
    best = max(quads, key=lambda quad: quad.turned(turn).length)
    (text, sure), (_, other) = (_text(best.turned(each).piece(image)) for each in (turn, turn + 180))
    is_in_columns = is_sideways and _UPRIGHT_SCRIPTS.search(text)
    return turn if sure >= _LEAST_CONFIDENCE and sure > other and not is_in_columns else 0


def _read(image: Image.Image, quads: list[_Quad], turn: int) -> Sighting:
    """A short text is read whole. Of a longer one, pieces are read at even steps from its beginning to its end."""
    size = Size(*image.size)
    quads.sort(key=lambda quad: quad.area(size).turned(turn).top)
    ends = list(accumulate(quad.length for quad in quads))
    starts, length = dict.fromkeys(range(len(quads)), 0.0), math.inf
    if sum(max(quad.length, _PIECE_LENGTH) for quad in quads) > _PIECES * _PIECE_LENGTH:
        places = [(step + 0.5) / _PIECES * ends[-1] for step in range(_PIECES)]
        middles = {bisect(ends, place): place for place in places}
        starts = {i: middle - (ends[i] - quads[i].length) - _PIECE_LENGTH / 2 for i, middle in middles.items()}
        length = _PIECE_LENGTH
    readings = {index: _text(quads[index].piece(image, start, length)) for index, start in starts.items()}
    texts = {index: text for index, (text, sure) in readings.items() if sure >= _LEAST_CONFIDENCE}
    read_length = sum(min(length, quads[index].length - _PADDING) for index in texts)
    density = sum(map(_letters, texts.values())) / read_length if read_length > 0 else 0

    def seen(index: int, quad: _Quad) -> SeenLine:
        area, text = quad.area(size).turned(turn), texts.get(index, "")
        if text and quad.length <= length:
            return SeenLine(area, _letters(text), text, is_read_whole=True)
        return SeenLine(area, max(0, quad.length - _PADDING) * density, text[1:-1].strip())  # The ends are cut letters.

    return Sighting(tuple(map(seen, range(len(quads)), quads)), turn, is_legible=2 * len(texts) >= len(readings))


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _text(piece: Image.Image) -> tuple[str, float]:
    interruption.check()
    result = _model("rec")(piece)
    return (result.txts[0], result.scores[0]) if result.txts else ("", 0)


def _model(step: str) -> Any:
    with _loading:
        return _loaded(step)


@cache
def _loaded(step: str) -> Any:
    """Each step has an instance of its own, since choosing the step in a call is not safe between threads."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would otherwise report to its maker.
    from rapidocr import RapidOCR

    settings = {
        **{f"Global.use_{each}": each == step for each in ("det", "cls", "rec")},
        "Global.log_level": "critical",
        "Global.use_preprocess_img": False,
        "Global.use_vertical_padding": False,
        "Det.limit_side_len": _LEAST_SIDE,
        "EngineConfig.onnxruntime.intra_op_num_threads": 1,
        "EngineConfig.onnxruntime.inter_op_num_threads": 1,
    }
    return RapidOCR(params=settings)
