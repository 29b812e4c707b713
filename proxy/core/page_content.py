"""What is printed on a page and where, as found without asking the model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from proxy.core.conversation import Box, Size


class Area(NamedTuple):
    """A rectangle, in fractions of a page's width and height."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, areas: Iterable["Area"]) -> "Area":
        lefts, tops, rights, bottoms = zip(*areas, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def holds(self, other: "Area") -> bool:
        """Whether the middle of the other lies in this one."""
        x, y = (other.left + other.right) / 2, (other.top + other.bottom) / 2
        return self.left <= x < self.right and self.top <= y < self.bottom

    def turned(self, degrees: int) -> "Area":
        """Returns where it lies once the page has been turned clockwise."""
        area = self
        for _ in range(degrees // 90 % 4):
            area = Area(1 - area.bottom, area.left, 1 - area.top, area.right)
        return area

    def on_page(self, part: "Area") -> "Area":
        """Takes these as fractions of a part, and returns them as fractions of the whole page."""
        left, right = (part.left + x * part.width for x in (self.left, self.right))
        top, bottom = (part.top + y * part.height for y in (self.top, self.bottom))
        return Area(left, top, right, bottom)

    def in_pixels(self, size: Size) -> Box:
        return Box(*(round(edge * length) for edge, length in zip(self, (*size, *size), strict=True)))


WHOLE = Area(0, 0, 1, 1)


class Line(NamedTuple):
    """A line of a PDF's real text."""

    area: Area
    text: str


class SeenLine(NamedTuple):
    """A line that the detector found in the pixels. There is time to read only a piece of some lines."""

    area: Area
    letters: float  # This is counted if the line was read whole, and otherwise estimated from its length.
    sample: str = ""
    is_read_whole: bool = False


@dataclass(frozen=True, slots=True)
class TextLayer:
    """What a PDF says of one page. Text that is not shown, such as somebody's OCR behind a scan, is left out."""

    size: Size  # The page is to be drawn at this size.
    lines: tuple[Line, ...]
    pictures: tuple[Area, ...]
    turn: int  # Turning the page clockwise by this many degrees sets its text upright.
    print_height: float  # This is the height of its smaller lines, in pixels at `size`. It is 0 without any.
    is_only_text: bool  # Its lines say all that it shows. It is no scan, and has no figure.


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that an answer for one page is compared with. The areas are those on the upright page."""

    size: Size  # This is the size of the upright page.
    turn: int = 0
    lines: tuple[Line, ...] = ()
    seen: tuple[SeenLine, ...] = ()
    bands: tuple[Area, ...] = ()  # These hold print of which nothing more is known.
    pictures: tuple[Area, ...] = ()
    print_height: float = 0
    is_blank: bool = False
    gap: str = ""  # This says why some or all of the page's print is not known, as a whole sentence.

    @property
    def areas(self) -> list[Area]:
        return [line.area for line in self.lines] + [line.area for line in self.seen] + list(self.bands)


def turned(size: Size, degrees: int) -> Size:
    return Size(size.height, size.width) if degrees % 180 else size
