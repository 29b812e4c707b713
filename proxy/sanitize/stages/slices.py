"""Sends a long, thin image as several slices, where the model would otherwise see it too small to read.

The slices stay one `Visual`, so they shrink and are evicted together. Their number depends on no later turn's images.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from proxy.core.conversation import Slices, Text, Visual, parts_of
from proxy.core.fixes import FixCode
from proxy.sanitize import documents
from proxy.sanitize.plan import Plan
from proxy.sanitize.stages import budget, history, shapes

_TRIGGER = 0.5  # An image that keeps this much of its resolution is left whole.
_LABEL_TOKENS = 8
_OPENING_TOKENS = 20  # The first label also says what the slices are.
# System prompts and schemas use words such as "where" and "location" for anything, so there only these count.
_COORDINATES = re.compile(
    r"(?<![a-z])(?:coordinates?|bbox(?:es)?|boxes|bounding|grounding|locate|click|tap|(?:point|box)_2d|x\d?, ?y\d?)"
    r'(?![a-z])|"[xy](?:\d|_?min)?"|坐标|点击|定位|边界框',
    re.IGNORECASE,
)
_PLACE = re.compile(
    r"\b(?:press|locat(?:e|ion)|position|pixel|box|detect|where|point (?:to|at|out)|cent(?:er|re) (?:point|of))"
    r"(?:s|e?d|es|ing)?\b|位置|检测|哪里",
    re.IGNORECASE,
)


class Room(NamedTuple):
    """What a prompt has left for images."""

    images: int
    tokens: int

    def without(self, plan: Plan, visuals: list[Visual]) -> "Room":
        """The room that is left beside these visuals, once the budget has shrunk them as far as it likes to."""
        smallest = budget.at_floor(plan, visuals, legible=True)
        labels = sum(_label_tokens(visual.slices) for visual in visuals if visual.slices)
        return Room(
            self.images - plan.image_count(visuals), self.tokens - budget.required_tokens(plan, smallest) - labels
        )


def cut(plan: Plan) -> None:
    if not any(map(documents.is_thin_image, plan.visuals)) or obstacle(plan):
        return
    images = min(plan.limits.images or plan.settings.max_media_parts, plan.settings.max_media_parts)
    whole = Room(images, _tokens_for_images(plan))
    evictable = set(history.eviction_order(plan).old)
    spare, after_evicting, done = whole, whole, list[Visual]()
    for turn in _turns(plan):
        # A turn takes what the earlier ones have left. If that is under half, their images will have to go.
        room = Room(
            spare.images if 2 * spare.images >= whole.images else after_evicting.images,
            spare.tokens if 2 * spare.tokens >= whole.tokens else after_evicting.tokens,
        )
        sliced = _sliced_turn(plan, turn, room)
        staying = [visual for index, visual in enumerate(sliced, len(done)) if index not in evictable]
        notes = (len(sliced) - len(staying)) * history.note_cost(plan)
        after_evicting = after_evicting._replace(tokens=after_evicting.tokens - notes).without(plan, staying)
        spare = spare.without(plan, sliced)
        done += sliced
    plan.swap_visuals(done)
    labels = sum(_label_tokens(visual.slices) for visual in done if visual.slices)
    plan.text = replace(plan.text, tokens=plan.text.tokens + labels)  # They are counted exactly after the budget.
    history.keep_to_limits(plan)


def report(plan: Plan) -> None:
    """Runs after the budget, which may have evicted a sliced image."""
    for visual in plan.visuals:
        if visual.slices:
            detail = f"{visual.original} to {visual.slices.count} slices of {visual.slices.size}"
            plan.report(FixCode.IMAGE_SLICED, visual.path, detail)


def obstacle(plan: Plan) -> str | None:
    """Returns why no image of this request may be sliced, in words that follow "because", or None if they may."""
    if "slices" in plan.settings.disable:
        return "the stage is disabled"
    if not plan.leaves_room_for_answer:
        return "that would change what is embedded or scored"
    if plan.model.profile.split == "pages":
        return "this model takes one page in a prompt"
    if plan.limits.context is None or plan.native.get("previous_response_id"):
        return "it is not known how much of the context is free"
    if not plan.model.knows_cost:
        return "it is not known what an image costs this model"
    if _may_answer_in_coordinates(plan):
        return "coordinates in the answer would refer to a slice"
    return None


def _may_answer_in_coordinates(plan: Plan) -> bool:
    """Many models can give relative coordinates, but only the operator's flag says that this one is used for it."""
    flag = plan.options.coordinates or plan.settings.coordinates
    return flag == "relative" or (flag or plan.model.profile.coordinates) == "pixels" or asks_for_coordinates(plan)


def asks_for_coordinates(plan: Plan) -> bool:
    """Any model can be asked for a place, whether or not its profile has words for that."""
    asked = parts_of([message for message in plan.messages if message.role == "user"], Text)
    told = parts_of([message for message in plan.messages if message.role in ("system", "developer")], Text)
    schemas = [plan.fields.get(name) for name in ("tools", "functions", "response_format", "structured_outputs")]
    texts = [*(part.text for part in (*asked, *told)), json.dumps(schemas, ensure_ascii=False)]
    if any(map(_COORDINATES.search, texts)):
        return True
    # A model that was not trained to point answers "where" in words.
    return plan.model.profile.coordinates != "none" and any(_PLACE.search(part.text) for part in asked)


def _tokens_for_images(plan: Plan) -> int:
    """A long image may need a long answer, so slices leave it more of the context than the budget's reserve."""
    context = plan.limits.context
    assert context
    answer = min(plan.max_tokens or context // 4, context // 2)
    return min(budget.available_tokens(plan), context - plan.text.tokens - answer)


def _turns(plan: Plan) -> Iterator[list[Visual]]:
    """Yields the visuals between one answer and the next. Where none may be evicted, all count as one turn."""
    turn: list[Visual] = []
    for message in plan.messages:
        if message.role == "assistant" and turn and "history" not in plan.settings.disable:
            yield turn
            turn = []
        turn += message.visuals
    yield turn


def _sliced_turn(plan: Plan, turn: list[Visual], room: Room) -> list[Visual]:
    """The thin images share what the others leave. The shortest chooses first, and passes on what it does not need."""
    thin = [index for index, visual in enumerate(turn) if documents.is_thin_image(visual)]
    room = room.without(plan, [visual for index, visual in enumerate(turn) if index not in thin])
    result = list(turn)
    for served, index in enumerate(sorted(thin, key=lambda i: max(turn[i].original) / min(turn[i].original))):
        waiting = len(thin) - served
        result[index] = _sliced(plan, turn[index], Room(room.images // waiting, room.tokens // waiting))
        room = room.without(plan, [result[index]])
    return result


def _sliced(plan: Plan, visual: Visual, room: Room) -> Visual:
    """Returns the visual in slices, or as it is if they would not help."""
    geometry, images = plan.geometry_of(visual), plan.image_count(plan.visuals)
    unsliced = documents.detail(geometry, budget.within(plan, visual, room.tokens, images) or visual, images)
    if unsliced >= min(_TRIGGER, documents.ample_detail(visual.original)) or shapes.asks_for_less(plan, visual):
        return visual
    others = [other for other in plan.visuals if other is not visual]

    def fitted(slices: Slices) -> Visual | None:
        total = images + slices.count - 1
        # Some models stop tiling when a prompt has several images, which would blur the others.
        if any(geometry.effective(other.size, total) != geometry.effective(other.size, images) for other in others):
            return None
        pieces = replace(
            visual, slices=slices, frames=visual.frames * slices.count, size=geometry.in_range(slices.size)
        )
        cap = shapes.token_cap(plan, pieces)
        capped = shapes.shrunk(plan, pieces, cap) if cap else pieces
        return budget.within(plan, capped, room.tokens - _label_tokens(slices), total)

    def detail_of(slices: Slices) -> float:
        pieces = fitted(slices)
        return documents.detail(geometry, pieces, images + slices.count - 1) if pieces else 0

    slices = documents.best_slices(geometry, visual.original, unsliced, room.images, detail_of)
    pieces = fitted(slices) if slices else None
    if not pieces:
        return visual
    plan.resize_causes[visual.path] = ["The slices are brought to a size that the model and the limits allow."]
    return replace(pieces, labels=_labels(pieces))


def _labels(visual: Visual) -> tuple[str, ...]:
    count = visual.frame_count
    order = "top to bottom" if visual.original.height >= visual.original.width else "left to right"
    opening = "".join(visual.labels) + f"One image in {count} slices, {order}, which may overlap.\n"
    return (f"{opening}Slice 1:", *(f"Slice {number}:" for number in range(2, count + 1)))


def _label_tokens(slices: Slices) -> int:
    return _OPENING_TOKENS + _LABEL_TOKENS * slices.count
