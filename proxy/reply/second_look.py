"""Compares a reply with one that the model gave at another scale. Pixels move with the image, and data stays."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from proxy.reply.coordinates import CoordinateRules, MappedText, Scale
from proxy.reply.number_groups import LEAST_IN_PROSE, LEAST_TELLING, Group, groups_in

_LEAST_TOLERANCE = 2  # pixels
_USUAL_MOVE = 0.25  # A second look usually makes the image smaller by this share.


class _Verdict(NamedTuple):
    """Which of a group's numbers are pixels, and of which images. Data has none."""

    scale: Scale | None = None
    moved: tuple[int, ...] = ()


_DATA = _Verdict()


def settle(text: MappedText, second: str, rules: CoordinateRules) -> None:
    """Maps the unsettled groups that the second reply shows to be pixels. Those that it leaves open stay unsettled."""
    ours, theirs = _chained(text.unsettled), _chained(groups_in(second, rules.forms))
    all_ours = _chained(groups_in(text.text, rules.forms))
    known, repeated = {group.values for group in all_ours}, {group.values for group in theirs}
    new = [group for group in theirs if group.values not in known]
    is_in_step = len(all_ours) == len(theirs)
    counterparts = {one.numbers[0]: other for one, other in zip(all_ours, theirs, strict=False) if is_in_step}

    verdicts = []
    for group in ours:
        counterpart = counterparts.get(group.numbers[0])
        verdict = _compared(group, counterpart, rules) if counterpart else None
        verdict = verdict or (_DATA if group.values in repeated else None)
        # The second reply may list the same things in another order.
        found = (_compared(group, other, rules) for other in new if _are_alike(group, other) or len(new) == 1)
        verdicts.append(verdict or next(filter(None, found), None))

    # It may also have ended early, or list other things. A group that it lacks goes by those that are written alike.
    alike = defaultdict[tuple[str, int], set[_Verdict]](set)
    for group, verdict in zip(ours, verdicts, strict=True):
        alike[group.label, len(group.numbers)] |= {verdict} if verdict else set()
    shows_only_data = set(verdicts) - {None} == {_DATA}
    text.unsettled = []
    for group, verdict in zip(ours, verdicts, strict=True):
        if not verdict and len(others := alike[group.label, len(group.numbers)]) == 1:
            [verdict] = others
        if verdict and verdict.scale:
            text.map([group.numbers[index] for index in verdict.moved], verdict.scale)
        elif not verdict and (group.is_marked or not (group.has_neighbour or shows_only_data)):
            text.unsettled.append(group)


def _chained(groups: list[Group]) -> list[Group]:
    """Joins lone numbers that follow one another. One alone can seem to have moved because a digit was misread."""
    chains: list[Group] = []
    for group in groups:
        if chains and chains[-1].has_neighbour and group.has_neighbour:
            chains[-1] = replace(chains[-1], numbers=chains[-1].numbers + group.numbers)
        elif group.could_be_a_place:
            chains.append(group)
    return chains


def _are_alike(group: Group, other: Group) -> bool:
    return group.label == other.label or (group.is_marked and group.label[-1:] == other.label[-1:])


def _compared(group: Group, other: Group, rules: CoordinateRules) -> _Verdict | None:
    if group.is_marked and len(group.numbers) != len(other.numbers):
        return None
    pairs = list(zip(group.values, other.values, strict=False))
    if _all_near(pairs, 1):  # It is data, or a place in a whole image, or in the size that the prompt states.
        return _DATA
    # A point or a box moves as a whole. A longer run may also have a count or a score.
    is_whole = len(group.numbers) in (2, 4) and len(pairs) == len(group.numbers)
    moved = tuple(index for index, (first, second) in enumerate(pairs) if is_whole or first != second)
    ratios = {scale: max(size) / max(scale.source) for scale, size in rules.other_sizes.items()}
    scales = [scale for scale, ratio in ratios.items() if _all_near([pairs[index] for index in moved], ratio)]
    is_telling = group.is_marked or (len(moved) > 1 and max(pairs[index][0] for index in moved) >= LEAST_IN_PROSE)
    if len(scales) == 1 and is_telling and len(moved) >= min(2, len(pairs)):
        return _Verdict(scales[0], moved)
    # A smaller image is harder to read, so one number of a row of data may be misread.
    has_moved = any(
        _all_near([pair], ratio) for pair in pairs if pair[0] >= LEAST_IN_PROSE for ratio in ratios.values()
    )
    return _DATA if not has_moved and any(first == second >= LEAST_TELLING for first, second in pairs) else None


def _all_near(pairs: list[tuple[float, float]], ratio: float) -> bool:
    """Whether each second number is about `ratio` times the first.

    It may be off by a third of its own usual move, or by a sixth of the largest number's. A box may have one bad side.
    """
    largest = max((first for first, _ in pairs), default=0)
    misses = sum(
        abs(second - first * ratio) > max(_LEAST_TOLERANCE, _USUAL_MOVE * max(first / 3, largest / 6))
        for first, second in pairs
    )
    return misses <= (len(pairs) == 4 and ratio != 1)
