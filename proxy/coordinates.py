"""Pixel coordinates in text, rescaled. A number is judged by what precedes it, so only digits are held back."""

import re
from dataclasses import dataclass

from proxy.conversation import Size

_ACTION = r"(?i:click|tap|press|move|hover|drag|swipe|scroll|mouse|touch|point|computer|mobile)"
_QUOTE = r"""\\?["']"""
_NUMBER = re.compile(r"(?<![\w.])\d{1,9}(?:\.\d{1,9})?")
_UNFINISHED = re.compile(r"(?<![\w.])\d{1,9}(?:\.\d{0,9})?\Z")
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
        run = rf"(?:{key}|(?P<tag>{_TAGS}))(?P<so_far>[-\s\d.,()\[\]]*)\Z"
        return cls(re.compile(run), re.compile(rf"(?:{'|'.join(named)})-?\Z"))


_ANYWHERE = _Grammar.of(_KEYS, _NAMED)
_IN_AN_ACTION = _Grammar.of(_KEYS + _ACTION_KEYS, _NAMED + _ACTION_NAMED)  # in add(x, y), they are not pixels


class Mapper:
    def __init__(self, scale: Scale, tool: str = "") -> None:
        """`tool` is the function's name, if the text is its arguments."""
        self._factors = (scale.target.width / scale.source.width, scale.target.height / scale.source.height)
        self._grammar = _IN_AN_ACTION if re.search(_ACTION, tool) else _ANYWHERE
        self._before = ""  # text that was passed on, as it came
        self._held = ""

    def feed(self, piece: str, last: bool) -> str:
        start = len(self._before)
        text = self._before + self._held + piece
        end, out, context = len(text), [], 0
        unfinished = None if last else _UNFINISHED.search(text, start)
        for number in _NUMBER.finditer(text, start):
            axis, context = self._axis(text, context, number.start())
            if axis is None:
                continue
            if unfinished and number.start() >= unfinished.start():
                end = number.start()
                break
            out += [text[start : number.start()], _scaled(number[0], self._factors[axis])]
            start = number.end()
        out.append(text[start:end])
        run = self._grammar.run.search(text, context, end) if end - context > 2 * _MEMORY else None
        keep = run.start() if run else max(context, end - _MEMORY) if end - context > 2 * _MEMORY else context
        self._before, self._held = text[keep:end], text[end:]
        return "".join(out)

    def _axis(self, text: str, context: int, position: int) -> tuple[int | None, int]:
        """0 for x, 1 for y, or None; and from where on the text matters for the next number."""
        if run := self._grammar.run.search(text, context, position):
            so_far = run["so_far"]
            depth = sum(map(so_far.count, "([")) - sum(map(so_far.count, ")]"))
            if depth > 0 or (run["tag"] and depth == 0):
                return len(_NUMBER.findall(so_far)) % 2, run.start()
        context = max(context, position - _MEMORY)
        named = self._grammar.named.search(text, context, position)
        return ("xy".index(named[named.lastindex or 0]) if named else None), context


def mapped(text: str, scale: Scale, tool: str = "") -> str:
    return Mapper(scale, tool).feed(text, last=True)


def _scaled(number: str, factor: float) -> str:
    decimals = len(number.partition(".")[2])
    if decimals and float(number) <= 1:
        return number  # a share of the image, not pixels
    return f"{float(number) * factor:.{decimals}f}"
