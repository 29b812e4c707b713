"""Sends slices after an image whose print the model would see too small to read. The image itself stays as it is.

The slices are one `Visual`, so they shrink and are evicted together. Their number depends on no later turn's images.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from proxy.core.conversation import Route, Slices, Visual
from proxy.core.fixes import FixCode
from proxy.core.json_values import without
from proxy.sanitize import documents
from proxy.sanitize.plan import Plan
from proxy.sanitize.stages import budget, history, shapes

_LABEL_TOKENS = 8
_OPENING_TOKENS = 20  # The first label also says what the slices are.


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


def are_wanted(plan: Plan) -> bool:
    return any(_is_wanting(plan, visual) for visual in plan.visuals) and not obstacle(plan)


def cut(plan: Plan) -> None:
    if not are_wanted(plan):
        return
    images = min(plan.limits.images or plan.settings.max_media_parts, plan.settings.max_media_parts)
    whole = Room(images, _tokens_for_images(plan))
    evictable = set(history.eviction_order(plan).old)
    spare, after_evicting, done = whole, whole, list[list[Visual]]()
    for turn in _turns(plan):
        # A turn takes what the earlier ones have left. If that is under half, their images will have to go.
        room = Room(
            spare.images if 2 * spare.images >= whole.images else after_evicting.images,
            spare.tokens if 2 * spare.tokens >= whole.tokens else after_evicting.tokens,
        )
        groups = _with_slices(plan, turn, room)
        sliced = [visual for group in groups for visual in group]
        staying = [each for index, group in enumerate(groups, len(done)) if index not in evictable for each in group]
        notes = (len(sliced) - len(staying)) * history.note_cost(plan)
        after_evicting = after_evicting._replace(tokens=after_evicting.tokens - notes).without(plan, staying)
        spare = spare.without(plan, sliced)
        done += groups
    successors = iter(done)
    for index, message in enumerate(plan.messages):
        replaced = (next(successors) if isinstance(part, Visual) else [part] for part in message.parts)
        plan.messages[index] = message.with_parts(part for group in replaced for part in group)
    labels = sum(_label_tokens(visual.slices) for visual in plan.visuals if visual.slices)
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
    if plan.options.slices == "off":
        return "slices are off for this call"
    if not plan.leaves_room_for_answer:
        return "that would change what is embedded or scored"
    if plan.model.profile.split == "pages":
        return "this model takes one page in a prompt"
    if plan.limits.context is None or plan.native.get("previous_response_id"):
        return "it is not known how much of the context is free"
    if not plan.model.knows_cost:
        return "it is not known what an image costs this model"
    declared = plan.options.coordinates or plan.settings.coordinates
    is_for_pointing = declared == "relative" or (declared or plan.model.profile.coordinates) == "pixels"
    # Only an answer that the proxy gets to see, and can ask for again, is safe from pointing at a slice.
    is_unseen = not plan.limits.is_relayed or plan.route is Route.CHAT_BATCH or plan.native.get("background")
    if is_for_pointing or (_may_point(plan) and is_unseen):
        return "coordinates in the answer could refer to a slice"
    return None


def needs_asking(plan: Plan, visual: Visual) -> bool:
    """Slices of a wide image made other answers worse in `scripts/benchmark slices`, so they are no default."""
    return visual.original.aspect >= 1 and plan.options.slices != "all"


def may_be_pointed_at(plan: Plan) -> bool:
    return plan.generates and any(visual.slices for visual in plan.visuals) and _may_point(plan)


def has_slices(plan: Plan, visual: Visual) -> bool:
    """Whether this whole image is followed by its slices."""
    others = (each for each in plan.visuals if each.slices and each.path == visual.path)
    return not visual.slices and any(each.frames[0].page == visual.frames[0].page for each in others)


def _may_point(plan: Plan) -> bool:
    return plan.model.profile.coordinates != "none" and (plan.options.coordinates or plan.settings.coordinates) != "off"


def _is_wanting(plan: Plan, visual: Visual) -> bool:
    if not documents.has_print(visual) or shapes.asks_for_less(plan, visual) or needs_asking(plan, visual):
        return False
    return documents.is_illegible(plan.geometry_of(visual), visual, plan.image_count(plan.visuals))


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


def _with_slices(plan: Plan, turn: list[Visual], room: Room) -> list[list[Visual]]:
    """Slices share what the whole images leave. The squarest image chooses first, and passes on what it can spare."""
    wanting = [index for index, visual in enumerate(turn) if _is_wanting(plan, visual)]
    room = Room(room.images - plan.image_count(turn), room.tokens - budget.required_tokens(plan, turn))
    groups = [[visual] for visual in turn]
    for served, index in enumerate(sorted(wanting, key=lambda i: max(turn[i].original) / min(turn[i].original))):
        waiting = len(wanting) - served
        if pieces := _slices_of(plan, turn[index], Room(room.images // waiting, room.tokens // waiting)):
            groups[index].append(pieces)
            room = Room(room.images - pieces.frame_count, room.tokens - _tokens(plan, pieces))
    return groups


def _slices_of(plan: Plan, visual: Visual, room: Room) -> Visual | None:
    """Returns None if slices would not help."""
    geometry, images = plan.geometry_of(visual), plan.image_count(plan.visuals)
    sizes = {other.size for other in plan.visuals}

    def fitted(slices: Slices) -> Visual | None:
        total = images + slices.count
        # Some models stop tiling when a prompt has several images, which would blur the whole ones.
        if any(geometry.effective(size, total) != geometry.effective(size, images) for size in sizes):
            return None
        frames, size = visual.frames * slices.count, geometry.in_range(slices.size)
        pieces = replace(visual, slices=slices, frames=frames, size=size, extra=without(visual.extra, "uuid"))
        cap = shapes.token_cap(plan, pieces)
        capped = shapes.shrunk(plan, pieces, cap) if cap else pieces
        return budget.within(plan, capped, room.tokens - _label_tokens(slices), total)

    def detail_of(slices: Slices) -> float:
        pieces = fitted(slices)
        return documents.detail(geometry, pieces, images + slices.count) if pieces else 0

    unsliced = geometry.detail(visual.original, visual.size, images)
    if crop := geometry.crop(visual.size):  # What the processor cuts off has no detail at all.
        unsliced *= crop.size.area / visual.size.area
    slices = documents.best_slices(geometry, visual, unsliced, room.images, detail_of)
    pieces = fitted(slices) if slices else None
    if pieces and pieces.is_resized:
        cause = "The slices are brought to a size that the model and the limits allow."
        plan.resize_causes.setdefault(visual.path, []).append(cause)
    return pieces and replace(pieces, labels=_labels(pieces), was_typed=False)


def _labels(visual: Visual) -> tuple[str, ...]:
    count = visual.frame_count
    order = "top to bottom" if visual.original.height >= visual.original.width else "left to right"
    opening = f"The same image again in {count} slices, {order}, which may overlap.\n"
    return (f"{opening}Slice 1:", *(f"Slice {number}:" for number in range(2, count + 1)))


def _tokens(plan: Plan, pieces: Visual) -> int:
    assert pieces.slices
    return budget.required_tokens(plan, [pieces]) + _label_tokens(pieces.slices)


def _label_tokens(slices: Slices) -> int:
    return _OPENING_TOKENS + _LABEL_TOKENS * slices.count
