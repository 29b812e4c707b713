"""Finds the missing, invented and repeated text of an answer, and the numbers in it that differ from the page."""

import re
from dataclasses import replace

from proxy.checking import doctags, samples
from proxy.checking.finding import Finding, Problem, Reason
from proxy.checking.markup import answer_words, has_unplaced_figure
from proxy.checking.words import Pairing, counts
from proxy.core.page_content import WHOLE, Area, Evidence

_MOST_WRONG = 0.04  # This share of the words may be missing, and as many more may be added, one here and one there.
_MOST_REASONS = 20
_MARGIN = 0.1  # Headers and footers lie within this share of the page's shorter side from its top or bottom.
_MOST_IN_FIGURES = 0.3  # A model that calls more of the lines than this a figure has not read the page.
_AMOUNT = re.compile(r"\d[.,]\d\d(?![.,]?\d)")  # A line with one is no footer.
_SCATTERED = "Many single digits differ."
INCOMPLETE = Reason(Problem.INCOMPLETE, "The answer was cut off, at the limit on tokens or because it ran on.")


def compare(answer: str, evidence: Evidence, is_complete: bool, part: Area = WHOLE) -> Finding:
    """The answer is for this part of the upright page. Its boxes, and the result's, are on the page as it came."""
    optional = _optional(answer, evidence)
    evidence = _within(evidence, part)
    total, words = max(1, sum(count for _, count in line_lengths(evidence))), answer_words(answer)
    pairing = Pairing(evidence.lines, words)
    missing = [index for index in pairing.missing() if pairing.lines[index].area not in optional]
    # What the real text does not account for may be in the page's pictures.
    surplus = [] if evidence.seen or evidence.gap else pairing.surplus()

    finding = Finding()
    if evidence.seen:
        required = [line for line in evidence.seen if line.area not in optional]
        others = [line for line in evidence.seen if line.area in optional]
        finding = samples.compare(pairing.unpaired(), required, others, total)
    real_share = 1 - sum(line.letters for line in evidence.seen) / total
    word_weight = real_share / max(1, sum(map(counts, pairing.page)))
    finding.missing += len(missing) * word_weight
    finding.surplus += len(surplus) * word_weight
    if max(len(missing), len(surplus)) * word_weight > _MOST_WRONG:
        found = list(pairing.reasons(missing, surplus, least=1))
        finding.reasons += sorted(found, key=_extent, reverse=True) or [Reason(Problem.NUMBER_DIFFERS, _SCATTERED)]
    else:
        finding.reasons += pairing.reasons(missing, surplus)
    placed = (replace(each, area=each.area and each.area.turned(-evidence.turn)) for each in finding.reasons)
    finding.reasons = [*([] if is_complete else [INCOMPLETE]), *placed][:_MOST_REASONS]
    if evidence.gap:
        finding.reasons.append(Reason(Problem.NO_EVIDENCE, evidence.gap))
    return finding


def line_lengths(evidence: Evidence) -> list[tuple[Area, float]]:
    """Returns the place of each line, and how many letters and digits it has."""
    real: list[tuple[Area, float]] = [(area, sum(map(str.isalnum, text))) for area, text in evidence.lines]
    return real + [(line.area, line.letters) for line in evidence.seen]


def _within(evidence: Evidence, part: Area) -> Evidence:
    lines = tuple(line for line in evidence.lines if part.holds(line.area))
    return replace(evidence, lines=lines, seen=tuple(line for line in evidence.seen if part.holds(line.area)))


def _extent(reason: Reason) -> int:
    """A wrong number comes before any passage."""
    start, end = reason.span or (0, 0)
    return 1 << 30 if reason.code is Problem.NUMBER_DIFFERS else max(len(reason.expected), end - start)


def _optional(answer: str, evidence: Evidence) -> set[Area]:
    """Returns the lines that a model may leave out by design: headers, footers, and the labels in its figures."""
    areas, figures = evidence.areas, [figure.turned(evidence.turn) for figure in doctags.figures(answer)]
    figures += evidence.pictures if has_unplaced_figure(answer) else ()
    in_figures = [area for area in areas if any(figure.holds(area) for figure in figures)]
    if sum(area.width for area in in_figures) > _MOST_IN_FIGURES * sum(area.width for area in areas):
        in_figures = []
    margin = _MARGIN * min(evidence.size) / evidence.size.height
    body = [area for area in areas if margin < area.bottom and area.top < 1 - margin]
    if not body:
        return set(in_figures)
    # The first lines of a tight crop lie in the margin too, but no gap sets them apart from the rest.
    whole = Area.around(body)
    apart = [area for area in areas if max(whole.top - area.bottom, area.top - whole.bottom) > area.height]
    headers = [area for area in apart if area.top < whole.top]
    footers = [area for area in apart if area.top > whole.top]
    texts = [*evidence.lines, *((line.area, line.sample) for line in evidence.seen)]
    totals = {area for area, text in texts if _AMOUNT.search(text)}
    return {*in_figures, *({*_set_apart(headers, areas), *_set_apart(footers, areas)} - totals)}


def _set_apart(group: list[Area], areas: list[Area]) -> list[Area]:
    """Returns the group if no other line comes within a line's height of it."""
    if not group:
        return []
    around, gap = Area.around(group), min(area.height for area in group)
    near = [area for area in areas if area.bottom > around.top - gap and area.top < around.bottom + gap]
    return group if len(near) == len(group) else []
