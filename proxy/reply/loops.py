"""Detects a reply that repeats itself without end."""

from bisect import bisect_left

_SHORT_UNIT_REPEATS = 20  # A unit is short if `length` characters hold it this often.
_LONG_UNIT_REPEATS = 5
_GRAM = 8  # characters
_FILLER_RATIO = 6  # Filler has fewer than one distinct run of `_GRAM` characters in this many.


class LoopDetector:
    """Says when a text ends in one unit, repeated over at least `length` characters. It holds nothing back.

    A unit may be up to `length` characters long, and must occur five times. A long unit that is mostly filler, such as
    a wide empty table row or a blank form, is in real documents too, so it must go on for five times `length`.

    Most pieces are only stored. The text is searched, in linear time, only when it could have become a loop.
    """

    def __init__(self, length: int) -> None:
        self._length = length
        self._pieces: list[str] = []
        self._backwards = ""  # The end of the text is kept reversed, since only a forward search is linear.
        self._wait = length  # This many more characters must come before the next search.

    def feed(self, piece: str) -> bool:
        self._pieces.append(piece)
        self._wait -= len(piece)
        if self._wait > 0:
            return False
        self._backwards = ("".join(self._pieces)[::-1] + self._backwards)[: _LONG_UNIT_REPEATS * self._length]
        self._pieces.clear()
        self._wait = self._characters_missing()
        return self._wait <= 0

    def _characters_missing(self) -> int:
        text, half = self._backwards, self._length // 2
        # In a loop, at least 80% of `length` repeats earlier text. If not even half does, the other 30% is to come.
        longest_wait = self._length * 3 // 10
        unit = text.find(text[:half], 1, half + self._length)
        if unit < 0:
            return longest_wait
        # This is the length of the stretch that the unit fills.
        filled = unit + bisect_left(
            range(len(text)), True, key=lambda last: not text.startswith(text[: last + 1], unit)
        )
        needed = max(self._length, _LONG_UNIT_REPEATS * unit)
        if filled >= needed and unit * _SHORT_UNIT_REPEATS > self._length and _is_filler(text[:unit]):
            needed = _LONG_UNIT_REPEATS * self._length
        return min(needed - filled, longest_wait)


def _is_filler(unit: str) -> bool:
    twice = unit * 2
    return _FILLER_RATIO * len({twice[start : start + _GRAM] for start in range(len(unit))}) < len(unit)
