"""Pixel coordinates in text, rescaled.

The text before a number tells whether it may begin a point or a box. If so, the text from there on is held back until
the whole group has arrived, since its numbers are mapped together or not at all. Every decision is taken at the first
digit of a number and looks a fixed distance each way, so it does not matter how a stream is split into chunks.
"""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from proxy.core.conversation import Size
from proxy.models import coordinate_grammar
from proxy.models.coordinate_forms import Forms, default_forms
from proxy.models.coordinate_grammar import AXIS, QUOTE, START

_LOOK_BEHIND, _LOOK_AHEAD = 200, 400  # characters
_OVERSHOOT = 0.02  # the share of a side by which a model may miss the image's edge
_MOST_DEGREES = 180
_PADDING = "-\\\"' \t\r\n"  # what may stand between a number and the punctuation that introduces it

_FIRST_DIGIT = re.compile(r"(?<![\w.])[0-9]")
_DIGITS = r"(?P<digits>[0-9]+(?:\.[0-9]+)?)(?![0-9%°]|\.[0-9]|[eE][-+0-9])"
_NUMBER = re.compile(_DIGITS)
_NEXT_NUMBER = re.compile(rf"[\s,]+(?P<sign>-?){_DIGITS}")
_NAMED_NUMBER = re.compile(rf"\b{AXIS}(?:{QUOTE})?\s*[:=]\s*(?:{QUOTE})?(?P<sign>-?){_DIGITS}")
_X_AND_NAMED_Y = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*,\s*y\s*=\s*([0-9]+(?:\.[0-9]+)?)\s*[,)]")
_OFFSET_PREFIXES = ("delta_", "offset_", "scroll_")
_INSIDE_A_LIST = re.compile(r"[-0-9.,\s()\[\]]*")
_AFTER_NUMBERS = re.compile(r"[^-0-9.,\s]")
_AFTER_NAMED_NUMBERS = re.compile(r"[)}>]")
_AFTER_AN_OBJECT = re.compile(r"\}")
_AFTER_A_BARE_POINT = re.compile(r"""[^-0-9.,\s)\]}"y:]""")
_BARE_POINT = re.compile(r"""[0-9.]+(?:\s*,\s*(?:"y"\s*:\s*)?[0-9.]+)+\s*[)\]}]\.?\s*[`<]?""")


@dataclass(frozen=True)
class Scale:
    """From pixels of an image that is `source` large to those of the same image at `target`."""

    source: Size
    target: Size
    forms: Forms = field(default_factory=default_forms, repr=False)

    def reversed(self) -> "Scale":
        return replace(self, source=self.target, target=self.source)


class _Number(NamedTuple):
    """One number of a point or a box."""

    start: int  # of its digits, counted from the group's first digit
    digits: str
    axis: int  # 0 for x, 1 for y
    is_negative: bool
    is_offset: bool = False  # it is a distance, not a place

    @property
    def magnitude(self) -> float:
        return float(self.digits)


@dataclass
class _List:
    """A list of points or boxes that the text is in."""

    depth: int  # of brackets
    least_depth: int  # below this, the list has ended

    def goes_on_over(self, text: str) -> bool:
        if not _INSIDE_A_LIST.fullmatch(text):
            return False
        for character in text:
            if character in "([":
                self.depth += 1
            elif character in ")]":
                self.depth -= 1
            if self.depth < self.least_depth:
                return False
        return True


class _Incomplete(Exception):
    """The decision needs text that has not arrived yet."""


class _Ahead(NamedTuple):
    """The text from a number's first digit on, as far as it has arrived and a decision may look."""

    text: str
    is_last: bool

    def through(self, end: re.Pattern[str]) -> str:
        """The text up to and including the first match of `end`, or as much as there will be without one."""
        if found := end.search(self.text):
            return self.text[: found.end()]
        if len(self.text) == _LOOK_AHEAD:
            return self.text.rstrip("0123456789.")  # the last number may be cut off
        if self.is_last:
            return self.text
        raise _Incomplete


class Mapper:
    """Rescales the coordinates in one text, which may arrive in pieces."""

    def __init__(self, scale: Scale, tool: str = "") -> None:
        """`tool` is the function's name, if the text is its arguments."""
        self._scale = scale
        self._grammar = coordinate_grammar.compiled(scale.forms)
        # Whether the text itself, and then each JSON object that is open in it, is an action or part of one.
        self._in_action = [bool(self._grammar.action.search(tool))]
        self._list: _List | None = None
        self._before = "" if tool else START  # the end of the text that has been read, as it came
        self._unread: list[str] = []  # what has been passed on since then
        self._previous = " "  # the last character that was passed on, as it came
        self._held = ""
        self._passed = 0  # how many characters came before those held
        self._decided: dict[int, tuple[str, str]] = {}  # a group's digits and their replacements, by position
        self.has_rewritten = False

    def feed(self, piece: str, last: bool) -> str:
        """Returns what can be passed on by now. With `last`, that is everything."""
        text = self._previous + self._held + piece
        done, end, out = 1, len(text), []
        for digit in _FIRST_DIGIT.finditer(text, done):
            start = digit.start()
            out.append(text[done:start])
            self._unread.append(text[done:start])
            done, position = start, self._passed + start - 1
            self._read()
            if position not in self._decided:
                try:
                    self._decide(position, _Ahead(text[start : start + _LOOK_AHEAD], last))
                except _Incomplete:
                    end = start
                    break
            digits, replacement = self._decided.pop(position, ("", ""))
            out.append(replacement)
            self.has_rewritten |= replacement != digits
            self._unread.append(digits)
            done += len(digits)
        out.append(text[done:end])
        self._unread.append(text[done:end])
        self._previous, self._held = text[end - 1], text[end:]
        self._passed += end - 1
        return "".join(out)

    def _read(self) -> None:
        """Follows the brackets and braces of the text since the previous number."""
        text = "".join(self._unread)
        self._unread.clear()
        self._before = (self._before + text)[-_LOOK_BEHIND:]
        if self._list and not self._list.goes_on_over(text):
            self._list = None
        for found in self._grammar.structure.finditer(text):
            if found[0] == "{":
                self._in_action.append(self._in_action[-1])
            elif len(self._in_action) == 1:
                continue
            elif found[0] == "}":
                self._in_action.pop()
            elif self._names_an_action(found):
                self._in_action[-1] = True

    def _names_an_action(self, found: re.Match[str]) -> bool:
        return bool(self._grammar.action.search(found["field"] or found["function"] or ""))

    def _decide(self, position: int, ahead: _Ahead) -> None:
        if not (group := self._group(ahead)):
            return
        are_degrees = _could_be_degrees(group) and not self._grammar.never_degrees.search(self._before)
        is_mapped = _are_pixels(group, self._scale.source) and not are_degrees
        for number in group:
            replacement = _scaled(number, self._scale) if is_mapped else number.digits
            self._decided.setdefault(position + number.start, (number.digits, replacement))

    def _group(self, ahead: _Ahead) -> list[_Number]:
        """The point or box that begins here. It is empty if the number is in none of the forms."""
        if not self._list and (tag := self._grammar.tagged.search(self._before)):
            self._list = _List(_depth(tag), least_depth=0)
        if self._list:
            return self._positional(ahead)
        # The punctuation before a number rules most forms out, which is far quicker than searching for them.
        mark = self._before.rstrip(_PADDING)[-1:]
        if mark in ("(", "[", ":") and self._grammar.bare.search(self._before) and (point := _bare_point(ahead)):
            return point
        if mark in ("(", "[") and (opening := self._list_opening(ahead)):
            self._list = _List(_depth(opening), least_depth=1)
            return self._positional(ahead)
        if mark == "=" and (name := self._grammar.named.search(self._before)):
            return _named(name, ahead)
        if mark == ":" and (name := self._grammar.named_in_action.search(self._before)) and self._is_action(ahead):
            return _named(name, ahead)
        if mark in ("(", "[", ",") and "(" in self._before.rpartition(")")[2]:
            return self._arguments(ahead)
        return []

    def _list_opening(self, ahead: _Ahead) -> re.Match[str] | None:
        if opening := self._grammar.listed.search(self._before):
            return opening
        opening = self._grammar.listed_in_action.search(self._before)
        return opening if opening and self._is_action(ahead) else None

    def _arguments(self, ahead: _Ahead) -> list[_Number]:
        """The positional arguments of a call that are coordinates."""
        if self._grammar.offset_call.search(self._before):
            return [number._replace(is_offset=True) for number in self._positional(ahead)[:2]]
        if opening := self._grammar.two_point_call.search(self._before):
            count = 4
        elif opening := self._grammar.point_call.search(self._before):
            count = 2
        else:
            return []
        if _depth(opening):  # they are in brackets of their own, as in drag((1, 2), (3, 4))
            self._list = _List(_depth(opening), least_depth=0) if count == 4 else None
            return self._positional(ahead)
        return self._positional(ahead)[:count] or _x_and_named_y(ahead)

    def _positional(self, ahead: _Ahead) -> list[_Number]:
        """The pairs of x and y up to the next bracket."""
        text = ahead.through(_AFTER_NUMBERS)
        numbers: list[_Number] = []
        found = _NUMBER.match(text)
        while found:
            is_negative = bool(found["sign"]) if numbers else self._before.endswith("-")
            numbers.append(_Number(found.start("digits"), found["digits"], len(numbers) % 2, is_negative))
            found = _NEXT_NUMBER.match(text, found.end())
        return numbers[: len(numbers) // 2 * 2]

    def _is_action(self, ahead: _Ahead) -> bool:
        """Whether the JSON object that the text is in is an action. It may say so only after its numbers."""
        if self._in_action[-1]:
            return True
        rest = ahead.through(_AFTER_AN_OBJECT).partition("{")[0]
        return any(map(self._names_an_action, self._grammar.structure.finditer(rest)))


def mapped(text: str, scale: Scale, tool: str = "") -> str:
    return Mapper(scale, tool).feed(text, last=True)


def _depth(opening: re.Match[str]) -> int:
    return opening["brackets"].count("(") + opening["brackets"].count("[")


def _named(first: re.Match[str], ahead: _Ahead) -> list[_Number]:
    """The numbers named x or y in the rest of a call, an object or an element. `first` matched the first's name."""
    opening = first[0]
    text = opening + ahead.through(_AFTER_NAMED_NUMBERS)
    return [
        _Number(
            start=found.start("digits") - len(opening),
            digits=found["digits"],
            axis="xy".index(found["axis"]),
            is_negative=bool(found["sign"]),
            is_offset=found["prefix"] in _OFFSET_PREFIXES,
        )
        for found in _NAMED_NUMBER.finditer(text)
        if found.start("digits") >= len(opening) and first.re.search(text, 0, found.start("digits"))
    ]


def _x_and_named_y(ahead: _Ahead) -> list[_Number]:
    """The point of a call such as click(10, y=20)."""
    found = _X_AND_NAMED_Y.match(ahead.through(_AFTER_NAMED_NUMBERS))
    return [_Number(found.start(axis + 1), found[axis + 1], axis, False) for axis in (0, 1)] if found else []


def _bare_point(ahead: _Ahead) -> list[_Number]:
    """The point or box here, if the answer ends with it."""
    text = ahead.through(_AFTER_A_BARE_POINT)
    if not _BARE_POINT.fullmatch(text):
        return []
    found = [number for digit in _FIRST_DIGIT.finditer(text) if (number := _NUMBER.match(text, digit.start()))]
    numbers = [_Number(number.start(), number[0], index % 2, False) for index, number in enumerate(found)]
    # An answer such as (3, 4) is far more often about a graph than about the very corner of a screen.
    if len(numbers) not in (2, 4) or all(number.magnitude < 10 for number in numbers):
        return []
    return numbers


def _could_be_degrees(group: list[_Number]) -> bool:
    """Whether these look like a latitude and a longitude. The middle of a box is at a whole or a half pixel."""
    magnitudes = [number.magnitude for number in group]
    return max(magnitudes) <= _MOST_DEGREES and any(magnitude % 0.5 for magnitude in magnitudes)


def _are_pixels(group: list[_Number], size: Size) -> bool:
    """Whether these can be a point or a box of an image of this size."""
    largest = max(number.magnitude for number in group)
    if largest <= 1 and any("." in number.digits for number in group):
        return False  # they are shares of the image
    # A box may begin just outside the image, but a negative point such as (-1, -1) means that nothing was found.
    is_box = len(group) > 2 and largest > 1
    for number in group:
        side = size[number.axis]
        if number.is_offset:
            continue
        if number.is_negative and not (is_box and number.magnitude <= side * _OVERSHOOT):
            return False
        if number.magnitude > side * (1 + _OVERSHOOT):
            return False
    return True


def _scaled(number: _Number, scale: Scale) -> str:
    value = number.magnitude * scale.target[number.axis] / scale.source[number.axis]
    decimals = len(number.digits.partition(".")[2])
    if decimals:
        value = round(value * 2) / 2  # so that it is still taken for pixels when it comes back in the history
    return f"{value:.{decimals}f}"
