"""Compares an answer with the lines that the detector saw: with how much they hold, and with the pieces it read."""

import re
from collections.abc import Sequence

from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from proxy.checking.finding import Finding, Problem, Reason
from proxy.checking.markup import Word, letters, plain_words
from proxy.checking.words import runs
from proxy.core.page_content import SeenLine

_LETTERS_PER_WORD = 5
_MOST_MISREAD = 0.06  # This share of the words may differ. The detector's own reader makes mistakes too.
_MOST_EDITS = 0.3  # A piece that differs in more of its letters than this is not in the answer at all.
_COUNTED_SLACK, _ESTIMATED_SLACK = 0.04, 0.1  # The answer's length may be off by this share.
_LEAST_SLACK = 6  # letters
_REPEATED_WORDS = 8


def compare(answer: list[Word], required: Sequence[SeenLine], optional: Sequence[SeenLine], total: float) -> Finding:
    """`total` counts the letters of the whole page, of which the lines may be only a part."""
    finding = _by_length(answer, required, optional, total)
    text, words = letters(answer), [word for word in answer for _ in letters([word])]  # The word of each letter.
    sampled = wrong = 0.0
    slips: list[Reason] = []
    for line in required:
        sample = letters(plain_words(line.sample))
        if not sample or "=" in line.sample:  # A model spells a formula in its own way.
            continue
        found = fuzz.partial_ratio_alignment(sample, text)
        start, end = (found.dest_start, found.dest_end) if found else (0, 0)
        # The best stretch of the sample's own length has a letter too many or too few if either reader dropped one.
        stretches = (text[max(0, start + early) : end + late] for early in (-1, 0, 1) for late in (-1, 0, 1))
        edits = min(Levenshtein.distance(sample, stretch) for stretch in stretches)
        sampled, wrong = sampled + len(sample), wrong + min(len(sample), edits * _LETTERS_PER_WORD)
        if start == end or edits > _MOST_EDITS * len(sample):
            lacking = Reason(Problem.TEXT_MISSING, "The answer lacks this text.", line.sample, line.area)
            (finding.reasons if len(sample) >= _LETTERS_PER_WORD else slips).append(lacking)
        elif edits:
            place = (line.sample, line.area, (words[start].start, words[end - 1].end))
            nearby = text[max(0, start - edits) : end + edits]
            if any(number not in nearby for number in re.findall(r"\d\d+", sample)):
                finding.reasons.append(Reason(Problem.NUMBER_DIFFERS, "The answer has another number here.", *place))
            else:
                slips.append(Reason(Problem.TEXT_MISSING, "The answer spells this differently.", *place))
    misread = wrong / sampled * sum(line.letters for line in required) / total if sampled else 0
    if misread > _MOST_MISREAD:
        finding.reasons += slips
    finding.missing = max(finding.missing, misread)
    return finding


def _by_length(answer: list[Word], required: Sequence[SeenLine], optional: Sequence[SeenLine], total: float) -> Finding:
    least, most = (sum(line.letters for line in lines) for lines in (required, (*required, *optional)))
    estimated = sum(line.letters for line in (*required, *optional) if not line.is_read_whole)
    slack = max(_LEAST_SLACK, _COUNTED_SLACK * (total - estimated) + _ESTIMATED_SLACK * estimated)
    shortfall, excess = least - len(letters(answer)), len(letters([w for w in answer if not w.is_free])) - most
    finding = Finding(missing=max(0, shortfall) / total, surplus=max(0, excess) / total)
    if shortfall > slack:
        message = f"The answer is about {finding.missing:.0%} shorter than the lines on the page."
        finding.reasons.append(Reason(Problem.TEXT_MISSING, message))
    # A page may say a thing twice. It did not if the answer's length is nearer to the page's without the repetition.
    repeated = _repeated(answer)
    if repeated and excess > len(letters([answer[index] for index in repeated])) / 2:
        spans = ((answer[run[0]].start, answer[run[-1]].end) for run in runs(repeated))
        finding.reasons += (Reason(Problem.TEXT_REPEATED, "The answer has this twice.", span=span) for span in spans)
    elif excess > slack:
        message = f"The answer is about {finding.surplus:.0%} longer than the lines on the page."
        finding.reasons.append(Reason(Problem.TEXT_INVENTED, message))
    return finding


def _repeated(answer: list[Word]) -> list[int]:
    """Returns the indexes of the words that are in a long phrase which the answer has had before."""
    keys, known, repeated = [word.key for word in answer], set(), set[int]()
    for start in range(len(keys) - _REPEATED_WORDS + 1):
        phrase = tuple(keys[start : start + _REPEATED_WORDS])
        if phrase in known:
            repeated.update(range(start, start + _REPEATED_WORDS))
        known.add(phrase)
    return sorted(repeated)
