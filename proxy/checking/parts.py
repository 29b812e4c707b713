"""Cuts a page between its blocks, into parts that are in reading order. It goes by the places of the page's lines."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, combinations

from proxy.core.conversation import Size
from proxy.core.page_content import Area

_PROSE_ASPECT = 10  # A line of prose is at least this many times as long as it is high. A table's cells are not.
_LEAST_COLUMN = 5  # lines
_AMPLE_GAP = 2  # A gap as high as this many lines parts two blocks, whatever is in them.
_LARGEST_SHARE = 0.7


class Layout:
    """The lines of one upright page, and its pictures, which no cut goes through either."""

    def __init__(self, size: Size, lines: Sequence[Area], pictures: Sequence[Area] = ()) -> None:
        self._size, self._lines, self._pictures = size, lines, pictures

    def divided(self, part: Area, most: int) -> list[Area]:
        """Halves a part. More cuts follow if the first takes off only a little, such as a title above two columns."""
        limit = _LARGEST_SHARE * _amount(self._within(part))
        return self.cut_while(part, lambda each: _amount(self._within(each)) > limit, most)

    def cut_while(self, part: Area, is_too_large: Callable[[Area], bool], most: int) -> list[Area]:
        """Halves the parts that are too large, the largest first, until there are `most`."""
        parts, waiting = [part], [part]
        while waiting and len(parts) < most:
            waiting.remove(largest := max(waiting, key=lambda each: each.width * each.height))
            if is_too_large(largest) and (cuts := list(self._cuts(largest))):
                _, *halves = max(cuts)
                index = parts.index(largest)
                parts[index : index + 1] = halves
                waiting += halves
        return parts

    def _cuts(self, part: Area) -> Iterator[tuple[float, Area, Area]]:
        """Yields each possible cut after its merit: the wider its gap and the more alike its halves, the better."""
        lines = self._within(part)
        if len(lines) < 2:
            return
        height, total = statistics.median(line.height for line in lines), _amount(lines)
        solid = [*lines, *filter(part.holds, self._pictures)]
        for start, end in _gaps([(area.left, area.right) for area in solid]):
            left, right = part._replace(right=(start + end) / 2), part._replace(left=(start + end) / 2)
            sides = [list(filter(side.holds, lines)) for side in (left, right)]
            if all(map(self._is_column, sides)):
                yield 2 * _AMPLE_GAP * min(map(_amount, sides)) / total, left, right
        # The box of a line is a little higher than its letters, and may touch the next.
        for start, end in _gaps([(area.top + _rim(area, height), area.bottom - _rim(area, height)) for area in solid]):
            middle, gap = (start + end) / 2, (end - start) / height
            upper, lower = part._replace(bottom=middle), part._replace(top=middle)
            above = _amount([line for line in lines if line.top < middle])
            reach = 4 * height
            sides = [[line for line in lines if top < line.top < top + reach] for top in (start - reach, middle)]
            if 0 < above < total and (gap >= _AMPLE_GAP or not all(map(self._has_columns, sides))):
                yield min(gap, _AMPLE_GAP) * min(above, total - above) / total, upper, lower

    def _within(self, part: Area) -> list[Area]:
        return list(filter(part.holds, self._lines))

    def _is_prose(self, line: Area) -> bool:
        return line.width * self._size.width >= _PROSE_ASPECT * line.height * self._size.height

    def _is_column(self, lines: list[Area]) -> bool:
        """Whether most of the lines are prose, and reach from one side of the column to the other."""
        width = Area.around(lines).width if lines else 0
        full = [line for line in lines if self._is_prose(line) and line.width > 0.7 * width]
        return len(full) >= max(_LEAST_COLUMN, len(lines) / 2)

    def _has_columns(self, lines: list[Area]) -> bool:
        """A cut across two columns would put the second one's beginning before the first one's end."""
        pairs = combinations(filter(self._is_prose, lines), 2)
        return any(one.right < other.left or other.right < one.left for one, other in pairs)


def _amount(lines: list[Area]) -> float:
    return sum(line.width for line in lines)


def _rim(area: Area, line_height: float) -> float:
    return 0.15 * min(area.height, line_height)


def _gaps(stretches: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Returns what lies between the stretches."""
    starts, ends = zip(*sorted(stretches), strict=True)
    return [(end, start) for end, start in zip(accumulate(ends, max), starts[1:], strict=False) if end < start]
