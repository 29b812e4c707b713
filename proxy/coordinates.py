"""Pixel coordinates in text, rescaled. A number is judged by what precedes it, so only digits are held back."""

import re
from dataclasses import dataclass

from proxy.conversation import Size

_VERBS = "Click|Tap|Press|Move|Hover|Drag|Swipe|Scroll|Mouse|Touch|Computer|Mobile"
_ACTION = rf"(?:(?<![A-Za-z])(?i:{_VERBS})|{_VERBS})(?![a-z])"  # a whole word of a name: not "compress"
_QUOTE = r"""\\?["']"""
_NUMBER = re.compile(r"(?<![\w.])\d{1,9}(?:\.\d{1,9})?")
_UNFINISHED = re.compile(r"(?<![\w.])\d{1,9}(?:\.\d{0,9})?\Z")
_GAP = re.compile(r"[-\s.,()\[\]]*")  # between the numbers of a run
_MEMORY = 200  # characters before a number that can decide what it is

# What opens a run of x, y, x, y ...: in brackets after a key, or bare after a tag.
_KEYS = (
    r"\b(?:bbox|point)_2d",
    rf"{_QUOTE}(?:start_|end_)?coordinate2?",
    r"[(,]\s*(?:(?:start_|end_)(?:point|box)|point|coordinate)(?=\s*=)",
)
_ACTION_KEYS = (rf"{_QUOTE}(?:\w+_)?(?:point|position|coordinates|b?box)",)
_TAGS = r"""<\|box_start\|>|<point>|<bbox>|data-bbox=\\?" """.strip()
# What names one number's axis.
_NAMED = (rf"<points?\s(?:[^<>]*\s)?([xy])\d*={_QUOTE}", rf"{_ACTION}\w*\((?:[^()]*[\s,])?(?:\w+_)?([xy])\s*=\s*")
_ACTION_NAMED = (r'"(?:\w+_)?([xy])\d?"\s*:\s*',)


@dataclass(frozen=True)
class Scale:
    """From pixels of an image that is `source` large to those of the same image at `target`."""

    source: Size
    target: Size

    def reversed(self) -> "Scale":
        return Scale(self.target, self.source)


@dataclass(frozen=True)
class _Grammar:
    run: re.Pattern[str]
    named: re.Pattern[str]

    @classmethod
    def of(cls, keys: tuple[str, ...], named: tuple[str, ...]) -> "_Grammar":
        key = rf"(?:{'|'.join(keys)})(?:{_QUOTE})?\s*[:=]\s*(?:{_QUOTE})?"
        run = rf"(?:{key}|(?P<tag>{_TAGS}))(?P<gap>{_GAP.pattern})\Z"
        return cls(re.compile(run), re.compile(rf"(?:{'|'.join(named)})-?\Z"))


_ANYWHERE = _Grammar.of(_KEYS, _NAMED)
_IN_AN_ACTION = _Grammar.of(_KEYS + _ACTION_KEYS, _NAMED + _ACTION_NAMED)  # in add(x, y), they are not pixels


@dataclass
class _Run:
    """A run of x, y, x, y ... that the text is in."""

    is_bare: bool  # its numbers need no brackets
    depth: int = 0
    count: int = 0

    def goes_on_over(self, gap: str) -> bool:
        self.depth += sum(map(gap.count, "([")) - sum(map(gap.count, ")]"))
        return self.depth >= 0 and bool(_GAP.fullmatch(gap))


class Mapper:
    def __init__(self, scale: Scale, tool: str = "") -> None:
        """`tool` is the function's name, if the text is its arguments."""
        self._factors = (scale.target.width / scale.source.width, scale.target.height / scale.source.height)
        self._grammar = _IN_AN_ACTION if re.search(_ACTION, tool) else _ANYWHERE
        self._run: _Run | None = None
        self._before = ""  # the end of what was passed on, as it came
        self._held = ""

    def feed(self, piece: str, last: bool) -> str:
        text = self._before + self._held + piece
        done, end, out = len(self._before), len(text), []
        unfinished = None if last else _UNFINISHED.search(text, done)
        for number in _NUMBER.finditer(text, done):
            out.append(self._passed(text[done : number.start()]))
            axis = self._axis(text, done := number.start())
            if axis is not None and unfinished and done >= unfinished.start():
                end = done
                break
            if self._run:
                self._run.count += 1
            out.append(number[0] if axis is None else _scaled(number[0], self._factors[axis]))
            done = number.end()
        out.append(self._passed(text[done:end]))
        self._before, self._held = text[max(0, end - _MEMORY) : end], text[end:]
        return "".join(out)

    def _passed(self, gap: str) -> str:
        if self._run and not self._run.goes_on_over(gap):
            self._run = None
        return gap

    def _axis(self, text: str, position: int) -> int | None:
        """Of the number at `position`: 0 for x, 1 for y."""
        context = max(0, position - _MEMORY)
        if not self._run and (opening := self._grammar.run.search(text, context, position)):
            self._run = _Run(is_bare=bool(opening["tag"]))
            self._passed(opening["gap"])
        if self._run and (self._run.depth or self._run.is_bare):
            return self._run.count % 2
        self._run = None
        if not text[context:position].rstrip("-\\\"' \n\t").endswith(("=", ":")):
            return None
        named = self._grammar.named.search(text, context, position)
        return "xy".index(named[named.lastindex or 0]) if named else None


def mapped(text: str, scale: Scale, tool: str = "") -> str:
    return Mapper(scale, tool).feed(text, last=True)


def _scaled(number: str, factor: float) -> str:
    decimals = len(number.partition(".")[2])
    if decimals and float(number) <= 1:
        return number  # a share of the image, not pixels
    return f"{float(number) * factor:.{decimals}f}"
