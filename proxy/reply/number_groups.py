"""Finds the numbers in a text that could be a point or a box, and tells which of them are in the model's own forms.

A *group* is a run of numbers with only commas, spaces or the names of axes between them, such as `100, 200` or
`x=100, y=200`. The text may arrive in pieces, and how it is split makes no difference to the groups.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from proxy.models.coordinate_forms import QUOTE, START, Form, Forms

_LOOK_BEHIND = 200  # characters
_NEAR = 48  # Two lone numbers could be a point if fewer characters than this, not counting spaces, stand between them.
_LABEL_LENGTH = 4
LEAST_TELLING = 10  # Smaller numbers are counts far more often than the very corner of an image.
LEAST_IN_PROSE = 100  # Without brackets or names, a point needs one number as large as this.

_DIGITS = r"(?<![A-Za-z0-9_.$])[0-9]{1,9}(?:\.[0-9]+)?(?![0-9%°]|\.[0-9])"
_AXIS = r"(?<![A-Za-z])(?i:(?P<x>x|left|right|width)|y|top|bottom|height)(?:_?(?:[0-9]+|min|max))?"
_NAME = rf"{_AXIS}(?:{QUOTE})?\s*[:=]\s*(?:{QUOTE})?"
_UNCAPTURED_NAME = _NAME.replace("?P<x>", "?:")
_SEPARATOR = rf"(?:(?: ?px)?\s*[,;、\uff0c]\s*| +|(?:{QUOTE})?[\s,]+(?:{QUOTE})?(?:[a-z]+_)?{_UNCAPTURED_NAME})-?"
_NUMBER = re.compile(_DIGITS)
_RUN = re.compile(rf"{_DIGITS}(?:{_SEPARATOR}{_DIGITS})*")
_NAME_BEFORE = re.compile(rf"{_NAME}-?\Z")
_NEAR_TEXT = re.compile(rf"(?:\s*\S){{{_NEAR}}}")
_CLOSING = re.compile(r"\s*[)\]}>]")
_AMOUNT = re.compile(r"[0-9](?:,[0-9]{3})+|[0-9]{1,3}(?:,[0-9]{3})+\.[0-9]+")  # 1,200 or 12,500.50
_BETWEEN_LISTED = re.compile(r"[)\]]\s*,?\s*[(\[]\s*-?")  # as in [[1, 2], [3, 4]]


class Number(NamedTuple):
    """One number of a group. Its `start` is that of its digits."""

    start: int
    digits: str
    is_negative: bool
    named_axis: int | None  # It is 0 for x and 1 for y.

    @property
    def value(self) -> float:
        return float(self.digits)

    @property
    def end(self) -> int:
        return self.start + len(self.digits)


@dataclass(frozen=True)
class Group:
    """A run of numbers."""

    numbers: tuple[Number, ...]
    label: str  # These are the last few characters before it, without spaces.
    form: Form | None  # It is written in this form of the model's own, and holds only what the form covers.
    has_neighbour: bool = False  # It is a lone number that could be a point with another that stands close by.

    @property
    def values(self) -> tuple[float, ...]:
        return tuple(number.value for number in self.numbers)

    @property
    def is_marked(self) -> bool:
        """Whether it has brackets or names, as points and boxes usually have, or a box's four numbers in a row."""
        if self.has_neighbour or len(self.numbers) == 1:
            return self.numbers[0].named_axis is not None
        is_box = len(self.numbers) == 4
        return bool(self.form) or is_box or self.label.endswith(("(", "[")) or self.numbers[0].named_axis is not None

    @property
    def could_be_a_place(self) -> bool:
        if self.is_marked:
            return bool(self.form) or max(self.values) >= LEAST_TELLING
        return self.has_neighbour or (len(self.numbers) > 1 and max(self.values) >= LEAST_IN_PROSE)


class Scanner:
    """Finds the groups of one text. All that begin before `safe_length` have been returned."""

    def __init__(self, forms: Forms, tool: str = "") -> None:
        """`tool` is the function's name, if the text is its arguments."""
        self.text = ""
        self.safe_length = 0
        self._forms, self._tool = forms, tool
        self._previous: Group | None = None

    def scan(self, is_complete: bool) -> Iterator[Group]:
        """Yields the groups that more text can no longer change."""
        text = self.text
        while run := _RUN.search(text, self.safe_length):
            near = _NEAR_TEXT.match(text, run.end())
            is_closed = "," in run[0] and _CLOSING.match(text, run.end())
            if not (near or is_closed or is_complete):
                self.safe_length = run.start()
                return
            self._previous = self._group(run, near.end() if near else len(text))
            self.safe_length = run.end()
            yield self._previous
        self.safe_length = len(text)

    def _group(self, run: re.Match[str], near_end: int) -> Group:
        numbers = [self._number(found) for found in _NUMBER.finditer(self.text, *run.span())]
        label = "".join(self.text[max(0, run.start() - _LOOK_BEHIND) : run.start()].split())[-_LABEL_LENGTH:]
        previous = self._previous
        gap = self.text[previous.numbers[-1].end : run.start()] if previous else ""
        for skipped, number in enumerate(numbers[:2]):  # A scroll has its distance before its point.
            form = self._forms.ending(START + self.text[max(0, number.start - _LOOK_BEHIND) : number.start], self._tool)
            if not form and previous and _BETWEEN_LISTED.fullmatch(gap):
                form = previous.form
            covered = numbers[skipped:][: form.most_numbers] if form else []
            if len(covered) > 1:
                return Group(tuple(covered[: len(covered) // 2 * 2]), label, form)
        neighbours = [float(found[0]) for found in _NUMBER.finditer(self.text, run.end(), near_end)]
        if previous and not _NEAR_TEXT.match(gap):
            neighbours.append(previous.numbers[-1].value)
        smaller, larger = sorted([numbers[0].value, max(neighbours, default=0)])
        if _AMOUNT.fullmatch(run[0]) and not label.endswith(("(", "[")):
            return Group(tuple(numbers[:1]), label, None)
        return Group(
            tuple(numbers), label, None, len(numbers) == 1 and smaller >= LEAST_TELLING and larger >= LEAST_IN_PROSE
        )

    def _number(self, found: re.Match[str]) -> Number:
        before = self.text[max(0, found.start() - _NEAR) : found.start()]
        name = _NAME_BEFORE.search(before)
        return Number(found.start(), found[0], before.endswith("-"), (0 if name["x"] else 1) if name else None)


def groups_in(text: str, forms: Forms) -> list[Group]:
    scanner = Scanner(forms)
    scanner.text = text
    return list(scanner.scan(is_complete=True))
