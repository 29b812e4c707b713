"""Pairs the words of an answer with those of a PDF's real text, in whatever order the model has read its blocks."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import groupby

from proxy.checking.finding import Problem, Reason
from proxy.checking.markup import Word, letters, plain_words
from proxy.core.page_content import Area, Line

_PHRASE_LENGTHS = (8, 3, 2)  # Long phrases are paired first, so that a common word finds its own partner.
_MOST_PIECES = 12  # A hyphen breaks a word in two, and a heading may be spaced letter by letter.
_LEAST_PASSAGE = 5  # words
_LEAST_MISPLACED = 5


class Pairing:
    """The words of a page and of its answer. Each has the index of its partner in the other, or None."""

    def __init__(self, lines: Sequence[Line], answer: list[Word]) -> None:
        placed = [(word, line) for line in lines for word in plain_words(line.text)]
        self.page, self.lines = [word for word, _ in placed], [line for _, line in placed]
        self.answer = answer
        self._in_answer: list[int | None] = [None] * len(self.page)
        self._on_page: list[int | None] = [None] * len(answer)
        for length in _PHRASE_LENGTHS:
            self._pair_phrases(length)
        _pair_pieces(self.page, self._in_answer, answer, self._on_page)
        _pair_pieces(answer, self._on_page, self.page, self._in_answer)
        self._lone = {index for index, partner in enumerate(self._in_answer) if partner is None}
        self._pair_phrases(1)
        self._answer_letters = letters(answer)

    def missing(self) -> list[int]:
        """Returns the indexes of the page's words that the answer lacks."""
        return [index for index, word in enumerate(self.page) if self._in_answer[index] is None and counts(word)]

    def surplus(self) -> list[int]:
        """Returns the indexes of the answer's words that the page does not account for."""
        return [index for index, word in enumerate(self.answer) if self._on_page[index] is None and counts(word)]

    def unpaired(self) -> list[Word]:
        return [word for word, partner in zip(self.answer, self._on_page, strict=True) if partner is None]

    def reasons(self, missing: list[int], surplus: list[int], least: int = _LEAST_PASSAGE) -> Iterator[Reason]:
        """Names each passage of at least `least` words, and each number. Other single words are a reader's slips."""
        lone_numbers = {
            index for run in runs(surplus) if len(run) < _LEAST_PASSAGE for index in run if self.answer[index].is_number
        }
        for run in runs(missing):
            # The digits of a formula come in any order, and make no passage.
            length = sum(len(self.page[index].key) > 1 or not self.page[index].is_number for index in run)
            numbers = [index for index in run if self.page[index].is_number and length < _LEAST_PASSAGE]
            if length >= least and not numbers:
                yield Reason(Problem.TEXT_MISSING, "The answer lacks this text.", *self._on_the_page(run))
            for index in numbers:
                written = next((other for other in self._in_place_of(index) if other in lone_numbers), None)
                if written is not None:
                    lone_numbers.remove(written)
                    message, span = "The answer has another number here.", self._span([written])
                    yield Reason(Problem.NUMBER_DIFFERS, message, *self._on_the_page([index]), span)
                elif len(self.page[index].key) > 1:  # A lone digit may mark a note or an item.
                    yield Reason(Problem.NUMBER_DIFFERS, "The answer lacks this number.", *self._on_the_page([index]))
        for index in sorted(lone_numbers):
            if len(self.answer[index].key) > 2:
                yield Reason(Problem.NUMBER_DIFFERS, "This number is not on the page.", span=self._span([index]))
        yield from self._misplaced_numbers()
        for run in runs(surplus):
            if len(run) >= _LEAST_PASSAGE or (len(run) >= least and not any(self.answer[i].is_number for i in run)):
                yield self._surplus_passage(run)

    def _misplaced_numbers(self) -> Iterator[Reason]:
        """Finds numbers that the answer has, but beside none of their neighbours, as when a column has slipped."""
        words_in = Counter(self.lines)
        numbers = [
            index for index in sorted(self._lone) if self.page[index].is_number and len(self.page[index].key) > 2
        ]
        misplaced = [(index, self._in_answer[index]) for index in numbers if words_in[self.lines[index]] > 1]
        paired = [(index, partner) for index, partner in misplaced if partner is not None]
        for index, partner in paired if len(paired) >= _LEAST_MISPLACED else ():
            message = "The answer has this number in another place."
            yield Reason(Problem.NUMBER_DIFFERS, message, *self._on_the_page([index]), self._span([partner]))

    def _surplus_passage(self, run: list[int]) -> Reason:
        phrase = letters([self.answer[index] for index in run[:_LEAST_PASSAGE]])
        if self._answer_letters.count(phrase) > 1:
            message = "The answer has this more often than the page does."
            return Reason(Problem.TEXT_REPEATED, message, span=self._span(run))
        return Reason(Problem.TEXT_INVENTED, "This is not on the page.", span=self._span(run))

    def _pair_phrases(self, length: int) -> None:
        waiting: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
        for start, phrase in _unpaired_phrases(self.answer, self._on_page, length):
            waiting[phrase].append(start)
        for start, phrase in _unpaired_phrases(self.page, self._in_answer, length):
            while waiting.get(phrase):
                other = waiting[phrase].popleft()
                if _are_unpaired(self._on_page, other, length):
                    self._in_answer[start : start + length] = range(other, other + length)
                    self._on_page[other : other + length] = range(start, start + length)
                    break

    def _in_place_of(self, index: int) -> Iterator[int]:
        """Yields the places in the answer where a word of the page would stand, going by its neighbours."""
        for step in (-1, 1, -2, 2):
            if 0 <= index + step < len(self.page) and (partner := self._in_answer[index + step]) is not None:
                yield partner - step

    def _on_the_page(self, run: list[int]) -> tuple[str, Area]:
        by_line = {line: list(indexes) for line, indexes in groupby(run, self.lines.__getitem__)}
        texts = (line.text[self.page[each[0]].start : self.page[each[-1]].end] for line, each in by_line.items())
        return " ".join(texts), Area.around(line.area for line in by_line)

    def _span(self, run: list[int]) -> tuple[int, int]:
        return self.answer[run[0]].start, self.answer[run[-1]].end


def counts(word: Word) -> bool:
    """A lone Latin or Greek letter is mostly a variable or a bullet, which models write in many ways."""
    return not (word.is_free or (len(word.key) == 1 and word.key.islower()))


def runs(indexes: list[int]) -> Iterator[list[int]]:
    """Groups neighbours. One word between two does not part them, since "the" finds a partner anywhere."""
    run: list[int] = []
    for index in indexes:
        if run and index - run[-1] > 2:
            yield run
            run = []
        run.append(index)
    if run:
        yield run


def _are_unpaired(partners: list[int | None], start: int, length: int) -> bool:
    return partners[start : start + length].count(None) == length


def _unpaired_phrases(
    words: list[Word], partners: list[int | None], length: int
) -> Iterator[tuple[int, tuple[str, ...]]]:
    keys = [word.key for word in words]
    for start in range(len(words) - length + 1):
        if _are_unpaired(partners, start, length):
            yield start, tuple(keys[start : start + length])


def _pair_pieces(
    words: list[Word], partners: list[int | None], pieces: list[Word], partners_of_pieces: list[int | None]
) -> None:
    """Pairs a word on one side with several in a row on the other that spell it."""
    waiting = defaultdict(list)
    for index, word in enumerate(words):
        if partners[index] is None:
            waiting[letters([word])].append(index)
    spellings = [letters([piece]) for piece in pieces]
    for start in range(len(pieces)):
        for length in range(2, _MOST_PIECES + 1):
            if not _are_unpaired(partners_of_pieces, start, length):
                break
            found = waiting.get("".join(spellings[start : start + length]))
            if found and _breaks_at_its_separators(words[found[0]], pieces[start : start + length]):
                partners[found[0]] = start
                partners_of_pieces[start : start + length] = [found.pop(0)] * length


def _breaks_at_its_separators(word: Word, pieces: list[Word]) -> bool:
    """1,234.5 may be written as 1 234.5, but 12.5 is not 1 25."""
    groups = [re.findall(r"\w+", key) for key in (word.key, " ".join(piece.key for piece in pieces))]
    return word.key.isalnum() or groups[0] == groups[1]
