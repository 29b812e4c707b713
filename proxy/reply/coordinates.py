"""Decides which numbers of a text are pixels of a resized image, and rewrites those in the client's pixels.

The evidence is what the client or the operator has declared, and else the model's own forms. Any other group that
could be a place is *unsettled*, until `second_look.py` has seen whether it moves with the image.
"""

from bisect import bisect_right, insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from proxy.core.conversation import Size
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.request_options import FIELD
from proxy.models.coordinate_forms import Forms
from proxy.reply.number_groups import LEAST_TELLING, Group, Number, Scanner

_OVERSHOOT = 1.02  # A model may miss the image's edge by this much.


class Scale(NamedTuple):
    """From pixels of an image as the model saw it, to those that the client would have got from the engine alone."""

    source: Size
    target: Size


@dataclass(frozen=True)
class CoordinateRules:
    """What is known of the images that a text may speak of. At least one of them was resized."""

    scales: tuple[Scale, ...]  # These are the distinct scales of all images, whole ones included.
    newest: tuple[Scale, ...]  # These are those of the last message that has images. An action refers to them.
    forms: Forms
    path: str = ""  # This is the last resized image.
    is_declared: bool = False  # Every pair and box is in pixels.
    forms_need_a_look: bool = False  # The prompt states a size, so the model may answer in those pixels in any form.
    is_sizing_known: bool | None = True  # None means that only the reply's token count can tell.
    # For a second look, these are the other size of each scale's images, and those images by their path and page.
    other_sizes: Mapping[Scale, Size] = field(default_factory=dict)
    images: Mapping[tuple[str, int], Scale] = field(default_factory=dict)

    @property
    def scale(self) -> Scale:
        """That of the last resized image."""
        return next(scale for scale in reversed(self.scales) if scale.source != scale.target)

    def reversed(self) -> "CoordinateRules":
        """The rules for an earlier answer, which the client sends back in its own pixels."""
        scales, newest = (tuple(Scale(*scale[::-1]) for scale in each) for each in (self.scales, self.newest))
        return replace(self, scales=scales, newest=newest)

    def ambiguity(self) -> ProxyError:
        remedy = f'send "{FIELD}": {{"coordinates": "off"}} to get the numbers as the model writes them'
        if self.is_sizing_known is False:
            problem = "the engine sizes images in a way that the proxy cannot predict"
        elif self.is_declared:
            problem = "nothing shows which of the images they are in"
        else:
            problem, remedy = "nothing shows whether they are", f'{remedy}, or "pixels" to have them mapped'
        message = (
            f"The reply has numbers that could be places in an image that was resized, and {problem}. "
            f"Send the image at {self.scale.source} or less, or {remedy}."
        )
        return ProxyError(ErrorCode.COORDINATES_AMBIGUOUS, message, self.path or None)


class _Edit(NamedTuple):
    end: int
    start: int
    replacement: str


class MappedText:
    """One text of a reply while it arrives, and the changes that it needs."""

    def __init__(self, rules: CoordinateRules, tool: str = "", is_reasoning: bool = False) -> None:
        """Nobody acts on reasoning, so what stays unsettled there is left as it was written."""
        self.unsettled: list[Group] = []
        self.edits: list[_Edit] = []
        self.is_reasoning = is_reasoning
        self._rules = rules
        self._next_axis = 0
        self._scanner = Scanner(rules.forms, tool)

    @property
    def text(self) -> str:
        return self._scanner.text

    @property
    def settled_length(self) -> int:
        return self.unsettled[0].numbers[0].start if self.unsettled else self._scanner.safe_length

    def add(self, piece: str, is_complete: bool) -> None:
        is_in_a_run = self._scanner.safe_length < len(self.text) and not piece.strip("0123456789,. ")
        self._scanner.text += piece
        # Nothing after an unsettled group can be passed on before the end, and more digits cannot end a run.
        if is_complete or not (self.unsettled or is_in_a_run):
            for group in self._scanner.scan(is_complete):
                self._decide(group)

    def map(self, numbers: Sequence[Number], scale: Scale) -> None:
        """Numbers without a name alternate between x and y. Lone ones do so from one call to the next."""
        if len(numbers) > 1:
            self._next_axis = 0
        for number in numbers:
            axis = self._next_axis if number.named_axis is None else number.named_axis
            self._next_axis = 1 - axis
            value = number.value * scale.target[axis] / scale.source[axis]
            replacement = f"{value:.{len(number.digits.partition('.')[2])}f}"
            if replacement != number.digits:
                insort(self.edits, _Edit(number.end, number.start, replacement))

    def rewritten(self, start: int, end: int) -> str:
        """A number that reaches beyond this stretch is written whole where it begins."""
        pieces, done = [], start
        for index in range(bisect_right(self.edits, start, key=lambda edit: edit.end), len(self.edits)):
            edit = self.edits[index]
            if edit.start >= end:
                break
            if edit.start >= start:
                pieces += [self.text[done : edit.start], edit.replacement]
            done = edit.end
        return "".join(pieces) + self.text[done:end]

    def _decide(self, group: Group) -> None:
        rules, form, numbers = self._rules, group.form, group.numbers
        is_fraction = max(group.values) <= 1 and any("." in each.digits for each in numbers)
        # A box may begin just outside the image, but a point such as (-1, -1) means that nothing was found.
        is_nowhere = len(numbers) == 2 and any(each.is_negative for each in numbers) and not (form and form.is_offset)
        if is_fraction or is_nowhere:
            return
        scales = rules.newest if rules.is_declared or (form and form.is_action) else rules.scales
        if all(scale.source == scale.target for scale in scales):
            return
        longest_side = max(max(scale.source) for scale in scales) * _OVERSHOOT
        inside = sum(value <= longest_side for value in group.values)
        if rules.is_declared:
            if len(numbers) % 2 and not (group.has_neighbour or numbers[0].named_axis is not None):
                # The odd one is a count before the pairs, or else a score after them.
                numbers = numbers[1:] if numbers[0].value < LEAST_TELLING else numbers[:-1]
            is_pixels = could_be_pixels = bool(numbers)
        else:
            is_pixels = bool(form) and not rules.forms_need_a_look and inside == len(numbers)
            could_be_a_place = group.could_be_a_place and inside >= min(2, len(numbers)) and not rules.forms.exclusive
            could_be_pixels = bool(form) or could_be_a_place
        if is_pixels and len(scales) == 1:
            self.map(numbers, scales[0])
        elif could_be_pixels and not self.is_reasoning:
            self.unsettled.append(group)


def mapped(text: str, rules: CoordinateRules, tool: str = "") -> str:
    """Maps what the rules settle in a whole text, and leaves the rest."""
    whole = MappedText(rules, tool)
    whole.add(text, is_complete=True)
    return whole.rewritten(0, len(text))
