"""Tells the words of an answer from its markup: DocTags, HTML, Markdown, LaTeX, or the JSON of a layout."""

import re
import unicodedata
from typing import NamedTuple

_FRONT_MATTER = re.compile(r"\A---\n(?:\w+: .*\n)+---")
_MARKUP = re.compile(
    "|".join(
        (
            r"(?s:\A\s*<think>.*?(?:</think>|\Z)|\A.*?</think>)",  # reasoning that the engine has left in the text
            _FRONT_MATTER.pattern,
            r"<\|ref\|>[a-z_]{1,20}<\|/ref\|>",  # the kind of a block
            r"<\|det\|>[^<]{0,200}<\|/det\|>",
            r"<\|[\w/]{1,40}\|>",
            r"""</?[A-Za-z_][\w-]{0,40}(?:\s+[\w-]{1,40}=[^<>]{1,400})?\s*/?>""",
            r"&(?:[a-z]{2,8}|#x?[0-9a-fA-F]{1,6});",
            r"(?<=\])\([^\s()]{1,500}\)",  # the target of a link
            r"```\w*",
            r"\\(?:begin|end)\s*\{[a-z*]{1,20}\}",
            r"\\[A-Za-z]+",
        )
    )
)
_JSON_START = re.compile(r'\s*(?:```\w*\s*)?(?:\[\s*)?[{\[]\s*"')
_JSON_MARKUP = re.compile(r'"(?:category|type|label)": ?"[^"]{0,40}"|"\w{1,40}":|\[[\d\s,.]{7,80}\]|\\n|\\(?=\\)')
# A formula has as many spellings as there are models, and the description of a figure is not on the page.
_FREE = re.compile(
    "|".join(
        (
            r"<(formula|img|picture|chart)>(?:(?!<\1>).){0,4000}?</\1>",
            r"\$\$.{1,2000}?\$\$|\\\[.{1,2000}?\\\]",
            r"!\[[^\]]{0,500}\]",
        )
    ),
    re.DOTALL,
)
# These scripts have no spaces, so each of their characters counts as a word.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"\d+(?:[.,]\d+)*|[{UNSPACED}]|[^\W\d_{UNSPACED}]+")
_MINUS = re.compile(r"(?:^|[\s(|])[-\u2212\u2013][$\u20ac\u00a3]?\Z")
_NUMBER = r"\s*\d{1,5}(?:\.\d+)?\s*"
_FOUR_NUMBERS = re.compile(rf"[\[()]{_NUMBER},{_NUMBER}(?:\)\s*)?,(?:\s*\()?{_NUMBER},{_NUMBER}")
_BOX_TAG = re.compile(r"<\|?(?:loc_?\d|box|point|det\b|quad|begin_of_box)|bbox|(?:box|point)_2d", re.IGNORECASE)
_POINT = re.compile(
    rf"\[{_NUMBER},{_NUMBER}\]|\({_NUMBER}, {_NUMBER}\)|\(\d{{3}},\d+\)"
    r"|\bx\w{0,4}\W{1,5}\d[\d.]*\W{1,5}y\w{0,4}\W{1,5}\d+"  # as in x=120, y=340
)
_LARGE = re.compile(r"\d{3}|\d\.\d")  # Smaller whole numbers in brackets are mostly references.


class Word(NamedTuple):
    """A word or a number, and where it stands in its text."""

    key: str  # This is its spelling without case, accents and ligatures.
    start: int
    end: int
    is_free: bool = False  # It need not be on the page.

    @property
    def is_number(self) -> bool:
        return self.key[0].isdigit()


class Overrun:
    """Notices when an answer that arrives in pieces has more letters than it may. Its markup does not count."""

    def __init__(self, most_letters: int) -> None:
        self._most, self._text = most_letters, ""
        self._next_count = most_letters  # It cannot have too many before it is this long.

    def feed(self, piece: str) -> bool:
        self._text += piece
        if len(self._text) <= self._next_count:
            return False
        spare = self._most - len(letters([word for word in answer_words(self._text) if not word.is_free]))
        self._next_count = len(self._text) + max(spare, self._most // 4, len(self._text) // 8)
        return spare < 0


def plain_words(text: str) -> list[Word]:
    """The key of a negative amount ends with its sign."""
    words = []
    for found in _WORD.finditer(text):
        key, (start, end) = _key(found[0]), found.span()
        is_negative = not key.isalnum() and _MINUS.search(text[max(0, start - 3) : start])
        if key:
            words.append(Word(key + "-" if is_negative else key, start, end))
    return words


def answer_words(answer: str) -> list[Word]:
    """Returns the words without the markup. Their places are those in the answer as it was written."""
    is_free = bytearray(len(answer))
    for stretch in _FREE.finditer(answer):
        is_free[stretch.start() : stretch.end()] = b"\1" * len(stretch[0])
    for markup in (_JSON_MARKUP, _MARKUP) if is_json(answer) else (_MARKUP,):
        answer = markup.sub(lambda found: " " * len(found[0]), answer)
    return [word._replace(is_free=True) if is_free[word.start] else word for word in plain_words(answer)]


def letters(words: list[Word]) -> str:
    """Returns only their letters and digits, so that spaces, hyphens and punctuation make no difference."""
    return "".join(word.key for word in words).replace(",", "").replace(".", "").replace("-", "")


def is_json(answer: str) -> bool:
    return bool(_JSON_START.match(answer))


def without_front_matter(answer: str) -> str:
    return _FRONT_MATTER.sub("", answer)


def has_boxes(answer: str) -> bool:
    """Whether it has a box in one of the usual notations. A page's own text seldom looks like one."""
    return bool(_BOX_TAG.search(answer)) or any(_LARGE.search(found[0]) for found in _FOUR_NUMBERS.finditer(answer))


def has_places(answer: str) -> bool:
    """Whether it has a box or a point. An amount such as (1,200) is neither."""
    return has_boxes(answer) or any(_LARGE.search(found[0]) for found in _POINT.finditer(answer))


def has_unplaced_figure(answer: str) -> bool:
    return "![" in answer or "<img" in answer


def _key(word: str) -> str:
    if word.isascii():
        return word.lower()
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word).casefold()))
