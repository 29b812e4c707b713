"""Markers typed into a user's text say where its images go."""

import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from proxy.core.conversation import Message, Part, Text, Visual, is_prose
from proxy.core.fixes import FixCode
from proxy.discovery.model_info import ModelInfo
from proxy.engines.prompting import PlaceholderMode, TemplateBehavior
from proxy.models.markers import IMAGE_NUMBER, markers, with_number
from proxy.sanitize.plan import Plan

_LINE_END = re.compile(r"[ \t]*(?:\r?\n|\Z)")
_TAG = re.compile(r"<image>\./</image>|[<\[](?P<closing>/)?(?:image[\s>]|IMG\])")  # The first is a whole marker.
_FENCE = re.compile(r"^[ \t]*```", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Mark:
    """A marker, and where it stands in a message's text."""

    part: int
    start: int
    end: int
    text: str
    is_own: bool  # This model or engine would read it.


def position_images(plan: Plan) -> None:
    for index, message in enumerate(plan.messages):
        marks = positions(message, plan.model)
        if marks:
            plan.messages[index] = message.with_parts(_placed(message, marks, plan.prompting))
            plan.report(FixCode.IMAGE_POSITIONED, message.path, f"{len(marks)} image(s) put where their markers were")


def positions(message: Message, model: ModelInfo) -> list[Mark]:
    """Returns the markers of a user message, if there are as many as it has images."""
    images = sum(map(_is_image, message.parts)) if message.role == "user" else 0
    if not images:
        return []
    all_marks = list(_marks(message, model))
    native = [mark for mark in all_marks if mark.is_own]
    readings = (native, _runs_as_one(native), all_marks, _runs_as_one(all_marks))
    return next((marks for marks in readings if len(marks) == images), [])


def without_markers(text: str, placeholder: str | None) -> str:
    return _any_marker(placeholder).sub("", text)


def _marks(message: Message, model: ModelInfo) -> Iterator[Mark]:
    for index, part in enumerate(message.parts):
        if not isinstance(part, Text) or part.origin:  # A marker in an attached file is part of its text.
            continue
        elements, own = _element_starts(part.text), model.control.in_text
        matches = (m for m in _any_marker(model.profile.placeholder).finditer(part.text) if m.start() not in elements)
        marks_in_part = [Mark(index, m.start(), m.end(), m[0], bool(own.search(m[0]))) for m in matches]
        fences = [fence.start() for fence in _FENCE.finditer(part.text)]
        for run in _runs(marks_in_part):
            first, is_in_code = run[0], bisect(fences, run[0].start) % 2
            stands_out = not is_in_code and _at_line_edge(part.text, first.start, run[-1].end)
            if first.is_own or stands_out or not _could_be_prose(first.text):
                yield from run


def _element_starts(text: str) -> set[int]:
    """Where a tag stands that the text closes later, as XML and BBCode do. Such a tag is no marker."""
    still_open, starts = [], set()
    for tag in _TAG.finditer(text):
        if not tag["closing"]:
            still_open.append(tag.start())
        elif still_open:
            starts.add(still_open.pop())
    return starts


def _runs(marks: list[Mark]) -> list[list[Mark]]:
    runs: list[list[Mark]] = []
    for mark in marks:
        last = runs[-1][-1] if runs else None
        if last and (last.part, last.end, last.text) == (mark.part, mark.start, mark.text):
            runs[-1].append(mark)
        else:
            runs.append([mark])
    return runs


def _runs_as_one(marks: list[Mark]) -> list[Mark]:
    """Treats each run of markers as one, since a placeholder that was already expanded is a run of one token."""
    return [replace(run[0], end=run[-1].end) for run in _runs(marks)]


def _at_line_edge(text: str, start: int, end: int) -> bool:
    return start == 0 or text[start - 1] == "\n" or bool(_LINE_END.match(text, end))


def _placed(message: Message, marks: list[Mark], behavior: TemplateBehavior) -> Iterator[Part]:
    images = (replace(visual, was_typed=True) for visual in message.visuals if _is_image(visual))
    by_part: dict[int, list[Mark]] = {}
    for mark in marks:
        by_part.setdefault(mark.part, []).append(mark)
    # Where a message becomes one text, a newline joins its text parts. An empty piece keeps that seam beside a marker.
    retypes_markers = behavior.typing in (PlaceholderMode.INTERLEAVED, PlaceholderMode.ALWAYS) and bool(behavior.marker)
    keeps_seams = retypes_markers and sum(map(is_prose, message.parts)) > 1
    for index, part in enumerate(message.parts):
        if isinstance(part, Text) and index in by_part:
            start = 0
            for mark in by_part[index]:
                if mark.start > start or keeps_seams:
                    yield Text(part.text[start : mark.start], part.kind)
                yield next(images)
                start = mark.end
                if behavior.adds_newline and part.text.startswith("\n", start):
                    start += 1  # The template writes this newline itself.
            if start < len(part.text) or keeps_seams:
                yield replace(part, text=part.text[start:])
        elif not _is_image(part):
            yield part


def _is_image(part: Part) -> bool:
    return isinstance(part, Visual) and not part.is_video


@cache
def _any_marker(placeholder: str | None) -> re.Pattern[str]:
    """Returns a pattern for every known marker, and for the model's placeholder with any image number."""
    patterns = [marker.pattern.pattern for marker in markers()]
    if placeholder and not any(marker.pattern.fullmatch(with_number(placeholder, 1)) for marker in markers()):
        patterns.insert(0, r"\d+".join(map(re.escape, placeholder.split(IMAGE_NUMBER))))
    return re.compile("|".join(patterns))


def _could_be_prose(text: str) -> bool:
    return any(marker.prose and marker.pattern.fullmatch(text) for marker in markers())
