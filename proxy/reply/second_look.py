"""Compares a reply with one that the model gave at another scale. Pixels move with the image, and data stays."""

from collections import Counter, defaultdict
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from proxy.core.conversation import Size
from proxy.reply.coordinates import CoordinateRules, MappedText, Scale, with_axes
from proxy.reply.number_groups import LEAST_TELLING, Group, groups_in

_TOLERANCE = 0.02  # Two answers about one place may differ by this share of the image's side,
_SHARE_OF_MOVE = 1 / 3  # or by this share of the distance that the other scale moves it.


class _Verdict(NamedTuple):
    """Which of a group's numbers are pixels, and of which images. Data has none."""

    scale: Scale | None = None
    moved: tuple[int, ...] = ()


_DATA = _Verdict()


def settle(text: MappedText, second: str, rules: CoordinateRules) -> None:
    """Maps the unsettled groups that the second reply shows to be pixels. Those that it leaves open stay unsettled."""
    ours, theirs = groups_in(text.text, rules.forms), groups_in(second, rules.forms)
    counterparts = _aligned(ours, theirs)
    repeated = {_digits(group) for group in theirs}
    verdicts = [_verdict(group, counterparts.get(group.numbers[-1].end), repeated, rules) for group in text.unsettled]
    verdicts = _without_lone_pixels(text.unsettled, verdicts)

    # The second reply may have ended early, or list other things. A group that it lacks goes by those written alike.
    by_shape = defaultdict[tuple[str, int], set[_Verdict]](set)
    for group, verdict in zip(text.unsettled, verdicts, strict=True):
        if verdict:
            by_shape[_shape(group)].add(verdict)
    shows_only_data = set(verdicts) - {None} == {_DATA}

    groups, text.unsettled = text.unsettled, []
    lone_axis = 0
    for group, verdict in zip(groups, verdicts, strict=True):
        if not verdict and len(by_shape[_shape(group)]) == 1:
            [verdict] = by_shape[_shape(group)]
        if not verdict and not (shows_only_data and not group.is_marked):
            text.unsettled.append(group)
        elif verdict and verdict.scale:
            moved = with_axes(group.numbers[index] for index in verdict.moved)
            if len(moved) == 1 and group.numbers[0].named_axis is None:
                moved, lone_axis = [(moved[0][0], lone_axis)], 1 - lone_axis
            text.map(moved, verdict.scale)


def _aligned(ours: list[Group], theirs: list[Group]) -> dict[int, Group]:
    """Pairs the groups of two replies by the text before them. The key is where ours ends."""
    matcher = SequenceMatcher(None, [*map(_shape, ours)], [*map(_shape, theirs)], autojunk=False)
    return {
        one.numbers[-1].end: other
        for kind, start, end, their_start, their_end in matcher.get_opcodes()
        if kind in ("equal", "replace")
        for one, other in zip(ours[start:end], theirs[their_start:their_end], strict=False)
        if len(one.numbers) == len(other.numbers)
    }


def _verdict(group: Group, other: Group | None, repeated: set[str], rules: CoordinateRules) -> _Verdict | None:
    is_lone = len(group.numbers) == 1
    if _digits(group) in repeated and not (is_lone and other and _digits(other) != _digits(group)):
        return _DATA
    if other is None or len(other.numbers) != len(group.numbers):
        return None
    pairs = [(one.value, two.value) for one, two in zip(group.numbers, other.numbers, strict=True)]
    # In a point or a box, a number next to the edge hardly moves. In a longer run it may be a count or a score.
    moved = tuple(i for i, (a, b) in enumerate(pairs) if a != b or (len(pairs) in (2, 4) and a < LEAST_TELLING))
    if len(moved) >= min(2, len(pairs)):
        misses = {scale: _miss([pairs[i] for i in moved], scale, size) for scale, size in rules.other_sizes.items()}
        best = min(misses, key=misses.__getitem__)
        ratios = Counter(round(size.width / scale.source.width, 1) for scale, size in rules.other_sizes.items())
        if misses[best] <= 1 and ratios[round(rules.other_sizes[best].width / best.source.width, 1)] == 1:
            return _Verdict(best, moved)
    # A smaller image is harder to read, so one number of a row of data may be misread.
    return _DATA if any(a == b >= LEAST_TELLING for a, b in pairs) or _digits(group) in repeated else None


def _miss(pairs: list[tuple[float, float]], scale: Scale, other_size: Size) -> float:
    """How far the second numbers are from where this scale would put them. Up to 1 is close enough."""
    ratio = max(other_size) / max(scale.source)
    off, unmoved = sum(abs(b - a * ratio) for a, b in pairs), sum(abs(b - a) for a, b in pairs)
    if off >= unmoved:
        return float("inf")
    least = _TOLERANCE * max(other_size)
    return max(abs(b - a * ratio) / max(least, _SHARE_OF_MOVE * a * (1 - ratio)) for a, b in pairs)


def _without_lone_pixels(groups: list[Group], verdicts: list[_Verdict | None]) -> list[_Verdict | None]:
    """One number can seem to have moved because a digit was misread. It counts only if one beside it moved too."""
    have_moved = [bool(verdict and verdict.scale) for verdict in verdicts]
    paired = {index + step for index, both in enumerate(pairwise(have_moved)) if all(both) for step in (0, 1)}
    return [
        None if has_moved and len(group.numbers) == 1 and not group.is_marked and index not in paired else verdict
        for index, (group, verdict, has_moved) in enumerate(zip(groups, verdicts, have_moved, strict=True))
    ]


def _shape(group: Group) -> tuple[str, int]:
    return group.label, len(group.numbers)


def _digits(group: Group) -> str:
    return " ".join(number.digits for number in group.numbers)
