"""Fits the images into the context. Earlier images shrink, and then go, before the latest ones lose a pixel."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from proxy.core.conversation import Route, Size, Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.sanitize import documents
from proxy.sanitize.plan import Certainty, Plan
from proxy.sanitize.stages import grounding, history, shapes, video_hints

_SHORT_ANSWER = 512  # A prompt that leaves this many tokens is not touched.
_USUAL_ANSWER = 1024  # A prompt that must change anyway leaves this many, unless it has max_tokens.
_SEAM_TOKENS = 2  # Engines put a line break after an image, and that may split a text token in two.
_TIMESTAMP_TOKENS = 10  # Engines write at most this much between the frames of a clip.
_LABEL_TOKENS = 14  # The proxy writes this much before a frame that is sent as an image.
_SOUND_TOKENS = 25  # A second of sound costs this much, on the costliest of the models that hear.


def fit_images(plan: Plan) -> None:
    if plan.limits.context is None:
        return
    if _tokens_left(plan, []) < 1:
        _refuse(plan, [])
        return
    if not plan.visuals or _leaves_short_answer(plan):
        return
    cause, unchanged = _shortage(plan), {(visual.path, visual.size) for visual in plan.visuals}
    start = history.latest_start(plan)
    earlier, latest = plan.visuals[:start], plan.visuals[start:]
    _fit_earlier(plan, earlier, _fitted_latest(plan, earlier, latest))
    if _tokens_left(plan, plan.visuals) < 1:
        _refuse(plan, plan.visuals)
    plan.is_squeezed |= {(visual.path, visual.size) for visual in plan.visuals} != unchanged
    for visual in plan.visuals:
        if (visual.path, visual.size) not in unchanged:
            plan.resize_causes.setdefault(visual.path, []).append(cause)


def clamp_answer(plan: Plan) -> None:
    # The conversations of a batch share one max_tokens, so a long one must not cut the others' answers short.
    if plan.limits.context is None or not plan.max_tokens or plan.may_overflow or plan.route is Route.CHAT_BATCH:
        return
    left = _tokens_left(plan, plan.visuals)
    for name in ("max_tokens", "max_completion_tokens"):
        if 0 < left < (plan.fields.get(name) or 0):
            plan.report(FixCode.MAX_TOKENS_CLAMPED, name, f"{plan.fields[name]} to {left}, what the context has left")
            plan.fields[name], plan.is_squeezed = left, True


def fits_untouched(plan: Plan) -> bool:
    """Returns whether the budget would change nothing. If so, that also holds for any shorter text."""
    if plan.limits.context is None or "budget" in plan.settings.disable:
        return True
    visuals = plan.visuals
    return (plan.max_tokens or 1) <= _tokens_left(plan, visuals) and (not visuals or _leaves_short_answer(plan))


def available_tokens(plan: Plan) -> int:
    """Returns the tokens that images may take once they have to change."""
    return _room(plan, _usual_answer(plan))


def required_tokens(plan: Plan, visuals: list[Visual]) -> int:
    return plan.cost(visuals) + sum(_overhead_tokens(plan, visual) for visual in visuals if plan.is_priced(visual))


def at_floor(plan: Plan, visuals: list[Visual], legible: bool = False) -> list[Visual]:
    """Returns the visuals as small as the budget makes them. With `legible`, their print can still be read."""
    geometries = {(visual.unscaled, visual.size): plan.geometry_of(visual) for visual in visuals}
    images = plan.image_count(visuals)

    @cache  # Most pages are of one size.
    def legible_tokens(unscaled: Size, size: Size, detail: float) -> int:
        return documents.floor_tokens(geometries[unscaled, size], unscaled, size, detail)

    def smallest(visual: Visual) -> Visual:
        if not (legible and documents.has_print(visual)):
            return _shrunk(plan, visual, 0, images)
        cap = legible_tokens(visual.unscaled, visual.size, documents.legible_detail(visual.frames[0].print_height))
        return _shrunk(plan, visual, cap, images)

    return list(map(smallest, visuals))


def within(plan: Plan, visual: Visual, tokens: int, images: int) -> Visual | None:
    """Returns the visual at a size that takes at most `tokens`, or None if the budget would not make it that small."""
    each = int((tokens - _overhead_tokens(plan, visual)) / visual.frame_count / plan.limits.cost_factor)
    cost = plan.frame_cost(visual, images)
    if cost > each and "budget" not in plan.settings.disable:
        visual = _shrunk(plan, visual, next((cap for cap in _token_caps(cost) if cap <= each), 0), images)
    return visual if plan.frame_cost(visual, images) <= each else None


def _fitted_latest(plan: Plan, earlier: list[Visual], latest: list[Visual]) -> list[Visual]:
    """Sizes the latest images as if the earlier ones had given way. If they fit so, they keep every pixel."""
    order = history.eviction_order(plan)
    is_newest = not all(visual.in_history for visual in latest)

    def room(answer: int, evicted: list[int]) -> int:
        gone = set(evicted)
        staying = at_floor(plan, [visual for index, visual in enumerate(earlier) if index not in gone])
        return _room(plan, answer, len(earlier) - len(staying)) - required_tokens(plan, staying)

    # An engine takes any prompt that leaves one token. An icon can cost less than the note that would replace it.
    answer = 1 if is_newest and not _has_estimates(plan) else _short_answer(plan)
    whole = max(room(answer, order.old + order.pinned), room(answer, []))
    if required_tokens(plan, latest) <= whole:
        return latest
    limit = room(_usual_answer(plan), order.old)
    _reject_oversize(plan, latest, whole, limit)
    floor = at_floor(plan, latest, legible=True)
    if required_tokens(plan, floor) > room(_short_answer(plan), order.old):
        floor = at_floor(plan, latest)
    return _with_slack_used(plan, latest, _largest_within(plan, latest, floor, limit), limit)


def _fit_earlier(plan: Plan, earlier: list[Visual], latest: list[Visual]) -> None:
    """Gives the earlier images the room that the latest leave, and puts both into the plan."""
    legible = floor = at_floor(plan, earlier, legible=True)
    room = _room(plan, _short_answer(plan))
    if required_tokens(plan, legible + latest) > room:
        floor = [old if old.slices else new for old, new in zip(legible, at_floor(plan, earlier), strict=True)]
    if grounding.maps_pixels(plan):
        # What the model has said of an image is in that image's pixels, so it goes rather than shrinks.
        evictable = set(history.eviction_order(plan).old)
        floor = [earlier[index] if index in evictable else small for index, small in enumerate(floor)]
    if required_tokens(plan, floor + latest) <= room:
        limit = (available_tokens(plan) - required_tokens(plan, latest)) * plan.room_share
        plan.swap_visuals(_largest_within(plan, earlier, floor, limit) + latest)
    else:  # Those that stay are at the floor, or their size would change again on the next turn.
        plan.swap_visuals(floor + latest)
        history.evict(plan, _to_evict(plan, len(earlier)), "the context is full")


def _to_evict(plan: Plan, latest_start: int) -> list[int]:
    """Chooses by their indexes the visuals that must go, once all have their final size."""
    visuals, (old, pinned, passed_over) = plan.visuals, history.eviction_order(plan)
    # A client that is told that the context is full can make room. That is of no use only if no room would do.
    if required_tokens(plan, [visual for visual in visuals if not visual.in_history]) < (plan.limits.context or 0):
        passed_over = []
    order = old + pinned + passed_over

    def spare_tokens(count: int, answer: int) -> int:
        gone = set(order[:count])
        kept = [visual for index, visual in enumerate(visuals) if index not in gone]
        return _room(plan, answer, count) - required_tokens(plan, kept)

    def fewest(answer: int, least: int, most: int) -> int:
        return bisect_left(range(most), True, least, key=lambda count: spare_tokens(count, answer) >= 0)

    # Several go at a time, so that the next turns keep their prefix. That is no reason to lose the latest images,
    # or an image in slices.
    count = fewest(_short_answer(plan), 0, len(old))
    spared = next((n for n in range(count, len(old)) if old[n] >= latest_start or visuals[old[n]].slices), len(old))
    ample = fewest(_usual_answer(plan), count, spared)
    rounded = min(spared, history.rounded_up(ample, _eviction_batch(len(visuals) - ample)))
    if spare_tokens(rounded, 0) >= spare_tokens(count, 0):  # Some models tile images only while there are few.
        count = rounded
    if spare_tokens(0, 1) >= 0 and spare_tokens(count, 0) - spare_tokens(0, 0) < history.note_cost(plan):
        return []  # Only icons could go, and their notes would cost about as much.
    if spare_tokens(count, 1) < 0:  # More go only in place of a refusal, and then make room for an answer.
        count = fewest(_short_answer(plan), fewest(1, count, len(order)), min(len(order), len(visuals) - 1))
    return order[:count]


def _eviction_batch(fitting: int) -> int:
    """Returns how many images are evicted at a time, if `fitting` fit."""
    if fitting >= 11:
        return int(2 ** math.floor(math.log2(max(8, fitting // 2))))  # A power of two holds while the text grows.
    return next(batch for batch in (4, 2, 1) if batch <= max(1, fitting))  # Fewer would lose the prefix too often.


def _largest_within(plan: Plan, visuals: list[Visual], floor: list[Visual], limit: float) -> list[Visual]:
    """Finds the highest token cap that fits `limit`. All images share the cap, so the costliest shrink first."""
    if not visuals:
        return []
    images = plan.image_count(visuals)

    def capped(cap: int) -> list[Visual]:
        pairs = zip(visuals, floor, strict=True)
        return [low if plan.frame_cost(low, images) >= cap else _shrunk(plan, each, cap, images) for each, low in pairs]

    ladder = map(capped, _token_caps(max(plan.frame_cost(visual, images) for visual in visuals)))
    return next((step for step in ladder if required_tokens(plan, step) <= limit), floor)


def _with_slack_used(plan: Plan, visuals: list[Visual], shrunk: list[Visual], limit: int) -> list[Visual]:
    """Where the geometry's coarse steps leave over half of the room unused, the last images grow again."""
    images, used = plan.image_count(visuals), required_tokens(plan, shrunk)
    for index in reversed(range(len(shrunk))):
        if 2 * used >= limit:
            break
        weight = plan.model.billed_frames(shrunk[index]) * plan.limits.cost_factor
        cost = plan.frame_cost(shrunk[index], images)
        larger = _shrunk(plan, visuals[index], cost + int((limit - used) / weight), images)
        gain = math.ceil(weight * (plan.frame_cost(larger, images) - cost))
        if gain > 0 and used + gain <= limit:
            shrunk[index], used = larger, used + gain
    return shrunk


def _shrunk(plan: Plan, visual: Visual, cap: int, images: int) -> Visual:
    if shapes.must_not_shrink(plan, visual) or not plan.is_priced(visual):
        return visual
    profile = plan.model.profile
    floor = profile.video.floor_tokens if profile.video and visual.is_video else profile.floor_tokens
    return shapes.shrunk(plan, visual, max(cap, floor), images)


def _token_caps(top: int) -> Iterator[int]:
    """Yields caps that fall by the root of two. They are the same for every request, so an old image seldom changes."""
    return (round(2 ** (half / 2)) + 2 for half in range(math.ceil(2 * math.log2(top)), 11, -1))


def _leaves_short_answer(plan: Plan) -> bool:
    needed: float = required_tokens(plan, plan.visuals)
    if plan.room_share < 1:
        needed += required_tokens(plan, plan.visuals[: history.latest_start(plan)]) * (1 / plan.room_share - 1)
    # The tokens that are allowed for between parts may not be there, so they are no reason to touch an image.
    joins = sum(max(0, len(message.parts) - len(message.visuals) - 1) for message in plan.messages)
    return needed <= _room(plan, max(1, _short_answer(plan) - _SEAM_TOKENS * len(plan.visuals) - joins))


def _usual_answer(plan: Plan) -> int:
    assert plan.limits.context
    if not plan.leaves_room_for_answer:
        return 1
    return min(plan.max_tokens or _USUAL_ANSWER, plan.limits.context // 4)  # A huge max_tokens must not blur a picture.


def _short_answer(plan: Plan) -> int:
    return _usual_answer(plan) if _has_estimates(plan) else min(_usual_answer(plan), _SHORT_ANSWER)


def _has_estimates(plan: Plan) -> bool:
    """Whether the engine has refused these images already, at a cost that is known only roughly."""
    return plan.limits.cost_factor != 1 or (plan.limits.prices_clips and any(map(plan.model.is_clip, plan.visuals)))


def _room(plan: Plan, answer: int, notes: int = 0) -> int:
    """Returns the tokens for images, beside an answer of this length and the notes for this many evicted ones."""
    left = _tokens_left(plan, []) - answer - notes * history.note_cost(plan)
    return min(left, plan.limits.media_tokens or left)


def _tokens_left(plan: Plan, visuals: list[Visual]) -> int:
    assert plan.limits.context
    return plan.limits.context - plan.text.tokens - (required_tokens(plan, visuals) if visuals else 0)


def _overhead_tokens(plan: Plan, visual: Visual) -> int:
    """Returns the tokens that come with a visual, however small its frames are made."""
    frames = plan.model.billed_frames(visual)
    if not visual.is_video:
        return _SEAM_TOKENS * frames
    if not plan.model.is_clip(visual):
        return (_SEAM_TOKENS + _LABEL_TOKENS) * frames
    is_heard = visual.timeline.has_sound and video_hints.wants_sound(plan)
    sound = math.ceil(_SOUND_TOKENS * visual.timeline.seconds) if is_heard else 0
    return _TIMESTAMP_TOKENS * frames + sound


def _shortage(plan: Plan) -> str:
    """Says in figures why the images do not fit as they are."""
    asked, room = plan.cost(plan.visuals), max(0, available_tokens(plan))
    if room == plan.limits.media_tokens:
        return f"The images ask for {asked:,} tokens, and the engine takes {room:,} in one prompt."
    source = " by the model's config.json (--context-length corrects that)" if plan.limits.context_is_guess else ""
    later = " Later turns' images need some of those." if plan.room_share < 1 else ""
    return (
        f"The images ask for {asked:,} tokens. The context has {plan.limits.context:,}{source}, "
        f"of which {room:,} are left after the text and the answer.{later}"
    )


def _reject_oversize(plan: Plan, latest: list[Visual], room: int, limit: int) -> None:
    """With `--oversize reject`, refuses images that would have to shrink to fit `room`. It names a size for `limit`."""
    held = [index for index, visual in enumerate(latest) if shapes.must_not_shrink(plan, visual)]
    if not held or required_tokens(plan, at_floor(plan, latest)) <= room:
        return
    lenient = replace(plan, settings=plan.settings.model_copy(update={"oversize": "resize"}))
    fitting = _largest_within(lenient, latest, at_floor(lenient, latest), limit)
    if required_tokens(plan, fitting) > room:
        return  # No size would do.
    images = plan.image_count(latest)
    worst = max(held, key=lambda i: plan.frame_cost(latest[i], images) - plan.frame_cost(fitting[i], images))
    others = f" ({plan.cost(latest)} with the others of its turn, which may have to shrink too)" if latest[1:] else ""
    problem = (
        f"costs {plan.frame_cost(latest[worst], images)} tokens{others}, "
        f"and there is room for {room} in the context of {plan.limits.context}"
    )
    raise shapes.too_large(latest[worst], problem, fitting[worst].size)


def _refuse(plan: Plan, visuals: list[Visual]) -> None:
    """Refuses a prompt that is too long, but only if the counts are certain. Otherwise the engine decides."""
    text = plan.text
    unsure = text.certainty is Certainty.ESTIMATED or plan.limits.context_is_guess
    if unsure or (visuals and not plan.model.follows_profile) or any(visual.is_video for visual in visuals):
        return
    if plan.may_overflow or (plan.fields.get("truncate_prompt_tokens") and not plan.visuals):
        return
    taken = f"at least {text.tokens}" if text.certainty is Certainty.AT_LEAST else str(text.tokens)
    remedy = "Shorten the messages"
    if visuals:
        count = plan.image_count(visuals) or len(visuals)
        taken += f" and {count} image(s) take {required_tokens(plan, visuals)} at their smallest"
        remedy += " or send fewer images"
    raise ProxyError(
        ErrorCode.CONTEXT_LENGTH_EXCEEDED,
        f"This model's maximum context length is {plan.limits.context} tokens. "
        f"The text takes {taken}, which leaves none for an answer. {remedy}.",
        "messages",
    )
