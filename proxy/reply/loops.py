"""Detects a reply that repeats itself without end."""

import re
from bisect import bisect_left
from collections import Counter
from itertools import pairwise

_LEAST_REPEATS = 5
_BOX_REPEATS = 10
_MOST_ROWS = 150  # No page or screen has this many.
_SHORTEST_ROW = 20  # characters
_FEWEST_LETTERS = 8  # A unit with fewer different letters says no more than "N/A" or "Yes No".
_MOST_NUMBERS = 16  # in one sentence
_REGULAR_SHARE = (
    0.9  # A counter takes its usual step this often. The rest allows for a clock or a date that rolls over.
)

_TAG = re.compile(r"<[^<>]*>")
_NUMBER = re.compile(r"(\d[\d:]*(?:\.\d+)?)")
_BOX = re.compile(r'(?:<loc_\d+>){4}|box(?:_2d)?": ?\[\s*\d')  # It is in DocTags or in JSON.
# These are a line to write on, a leader, a gap, a box to tick, and an empty cell in Markdown, HTML, OTSL, CSV or LaTeX.
_BLANK = re.compile(r"___|(?:\. ?){4}|\S {4,}\S|[☐□]|\[ \]|\| *\||>\s*</td>|<ecel>|,,|\t\t|& +&")
# These mark a table, JSON or code, subtitles, and a log.
_RECORD = re.compile(r"[|\t]|<td|<fcel>|,\S|\\\\|[{=]|-->|\b(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR)\b")
_SENTENCE_END = re.compile(r"(?: \S+){3}[.!?।؟][\s<]|[。！？]")  # noqa: RUF001 (They are Chinese and Japanese.)


class LoopDetector:
    """Says when a text ends in a loop. It holds nothing back.

    A loop is one of these:
    - A unit of up to `length` characters that occurs five times, and fills `length` characters.
    - One letter or digit that fills a quarter of `length`. Dots, dashes and spaces make long runs on real pages.
    - A unit with a box in it that occurs ten times. Real things that repeat do so in different places.
    - A sentence that repeats with only a counter or a timestamp changing, and fills twice `length`.

    Real pages have blank rows and numbered lines too. So a blank unit or a counted sentence must also have more rows
    than a page can, or fill five times `length`. Rows that differ in any other way are never a loop.

    Most pieces are only stored. The text is searched, in linear time, only when it could have become a loop.
    """

    def __init__(self, length: int) -> None:
        self._length = length
        self._longest = _LEAST_REPEATS * length
        self._pieces: list[str] = []
        self._text = ""  # only its end
        self._wait = length // 4  # This many more characters must come before the next search.
        self._wait_for_counter = 2 * length  # It is the same for a counted sentence, which costs more to look for.

    def feed(self, piece: str) -> bool:
        self._pieces.append(piece)
        self._wait -= len(piece)
        if self._wait > 0:
            return False
        new = "".join(self._pieces)
        self._pieces.clear()
        self._text = (self._text + new)[-self._longest :]
        if self._repeats_a_character() or self._repeats_a_box():
            return True
        self._wait_for_counter -= len(new)
        if self._wait_for_counter <= 0:
            self._wait_for_counter = self._missing_from_counted_loop()
        self._wait = min(self._missing_from_exact_loop(), self._wait_for_counter)
        return self._wait <= 0

    def _repeats_a_character(self) -> bool:
        last = self._text[-1]
        return last.isalnum() and self._text.endswith(last * (self._length // 4))

    def _repeats_a_box(self) -> bool:
        longest_unit = self._length // 8
        text = self._text[-2 * longest_unit :][::-1]
        unit = text.find(text[:longest_unit], 1)
        if unit < 0 or not self._text.endswith(self._text[-unit:] * _BOX_REPEATS):
            return False
        return bool(_BOX.search(self._text[-2 * unit :]))

    def _missing_from_exact_loop(self) -> int:
        text, half = self._text[::-1], self._length // 2  # It is reversed, since only a forward search is linear.
        # In a loop, at least 80% of `length` repeats earlier text. If not even half does, the other 30% is to come.
        longest_wait = self._length * 3 // 10
        unit = text.find(text[:half], 1, half + self._length)
        if unit < 0:
            return longest_wait
        # This is the length of the stretch that the unit fills.
        filled = unit + bisect_left(
            range(len(text)), True, key=lambda last: not text.startswith(text[: last + 1], unit)
        )
        needed = max(self._length, _LEAST_REPEATS * unit)
        if filled >= needed and unit >= _SHORTEST_ROW and _is_blank(text[:unit][::-1]):
            needed = max(needed, self._more_than_a_page(unit))
        return min(needed - filled, longest_wait)

    def _missing_from_counted_loop(self) -> int:
        """The characters to wait for before looking again, or 0 for a loop."""
        sentence = _counted_sentence(self._text[-self._length :])
        if not sentence:
            return self._length
        needed = max(2 * self._length, self._more_than_a_page(len(sentence)))
        if len(self._text) >= needed and _counted_sentence(self._text[-needed:]):
            return 0
        return self._length // 8

    def _more_than_a_page(self, row_length: int) -> int:
        return min(_MOST_ROWS * row_length, self._longest)


def _is_blank(unit: str) -> bool:
    twice = unit * 2  # The unit may begin anywhere, even inside a tag.
    whole_tags = twice[twice.find(">") + 1 :][: len(unit)]
    letters = set(filter(str.isalpha, _TAG.sub("", whole_tags)))
    return len(letters) < _FEWEST_LETTERS or bool(_BLANK.search(twice))


def _counted_sentence(text: str) -> str | None:
    """The sentence that fills the text, if nothing but a counter or a timestamp changes from one to the next."""
    parts = _NUMBER.split(text)[3:-2]  # The text may begin or end inside a number.
    numbers, words = parts[::2], parts[1::2]
    periods = range(1, min(_MOST_NUMBERS, len(words) // 3) + 1)
    period = next((period for period in periods if words[period:] == words[:-period]), None)
    if period is None:
        return None
    sentence = "".join(parts[: 2 * period])
    fills_the_text = len(text) - sum(map(len, parts)) <= 3 * len(sentence)  # It does unless what was left out is long.
    if not fills_the_text or _is_blank(sentence) or _RECORD.search(sentence * 2):
        return None
    columns = [numbers[first::period] for first in range(period)]
    return sentence if _SENTENCE_END.search(sentence * 2) and _only_count(columns) else None


def _only_count(columns: list[list[str]]) -> bool:
    """Whether the numbers say nothing: each stays, or is a clock that ticks evenly, or takes the one counter's step."""
    counter_steps, moves = set(), False
    for column in columns:
        steps = Counter(round(later - earlier, 3) for earlier, later in pairwise(map(_value, column)))
        [(step, times)] = steps.most_common(1)
        if times < _REGULAR_SHARE * steps.total():
            return False
        moves |= step != 0
        if step != 0 and ":" not in column[0].rstrip(":"):
            counter_steps.add(step)
    return moves and len(counter_steps) <= 1


def _value(number: str) -> float:
    """A time such as 1:05 gives its seconds."""
    value = 0.0
    for part in filter(None, number.split(":")):
        value = 60 * value + float(part)
    return value
