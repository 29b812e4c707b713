"""Fit the images into what the text and the answer leave of the context: shrink, then evict, then refuse."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from proxy.core.conversation import Route, Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.sanitize import documents
from proxy.sanitize.plan import Certainty, Plan
from proxy.sanitize.stages import history, shapes, video_hints

_DEFAULT_ANSWER = 1024  # This many tokens are kept for the answer of a request without max_tokens.
_SEAM_TOKENS = 2  # Engines put a line break after an image, and that may split a text token in two.
_TIMESTAMP_TOKENS = 10  # Engines write at most this much between the frames of a clip.
_LABEL_TOKENS = 14  # The proxy writes this much before a frame that is sent as an image.
_SOUND_TOKENS = 25  # A second of sound costs this much, on the costliest of the models that hear.


def available_tokens(plan: Plan) -> int:
    """Returns the number of tokens that the images may take."""
    assert plan.limits.context
    # A huge max_tokens is no reason to blur a picture.
    answer = min(plan.max_tokens or _DEFAULT_ANSWER, plan.limits.context // 4) if plan.leaves_room_for_answer else 1
    left = plan.limits.context - plan.text.tokens - answer
    return min(left, plan.limits.media_tokens or left)


def required_tokens(plan: Plan, visuals: list[Visual]) -> int:
    return plan.cost(visuals) + sum(_overhead_tokens(plan, visual) for visual in visuals if plan.is_priced(visual))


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


def fits_untouched(plan: Plan) -> bool:
    """Returns whether the later stages would change nothing. If so, that also holds for any shorter text."""
    if plan.limits.context is None or "budget" in plan.settings.disable:
        return True
    images = required_tokens(plan, plan.visuals)
    return images <= available_tokens(plan) * plan.room_share and (plan.max_tokens or 0) <= _tokens_left(plan, images)


def fit_images(plan: Plan) -> None:
    if plan.limits.context is None:
        return
    visuals = plan.visuals
    if _tokens_left(plan, 0) < 1:
        _refuse(plan, [])
    elif visuals and required_tokens(plan, visuals) > available_tokens(plan) * plan.room_share:
        _refuse_to_shrink(plan)
        cause = _shortage(plan)
        _protect_documents(plan)
        visuals = plan.visuals
        floor = at_floor(plan, visuals)
        if required_tokens(plan, floor) <= available_tokens(plan):
            plan.swap_visuals(_largest_within(plan, visuals, floor, available_tokens(plan) * plan.room_share))
        else:
            _evict(plan)
        unchanged = {(visual.path, visual.size) for visual in visuals}
        for visual in plan.visuals:
            if (visual.path, visual.size) not in unchanged:
                plan.resize_causes.setdefault(visual.path, []).append(cause)


def _shortage(plan: Plan) -> str:
    """Says in figures why the images do not fit as they are."""
    asked, room = plan.cost(plan.visuals), max(0, int(available_tokens(plan) * plan.room_share))
    if room == plan.limits.media_tokens:
        return f"The images ask for {asked:,} tokens, and the engine takes {room:,} in one prompt."
    others = "the text and the answer" if plan.room_share == 1 else "the text, the answer and later turns' images"
    source = " by the model's config.json (--context-length corrects that)" if plan.limits.context_is_guess else ""
    return (
        f"The images ask for {asked:,} tokens. The context has {plan.limits.context:,}{source}, "
        f"of which {room:,} are left after {others}."
    )


def clamp_answer(plan: Plan) -> None:
    # The conversations of a batch share one max_tokens, so a long one must not cut the others' answers short.
    if plan.limits.context is None or plan.may_overflow or plan.route is Route.CHAT_BATCH:
        return
    left = _tokens_left(plan, required_tokens(plan, plan.visuals))
    for name in ("max_tokens", "max_completion_tokens"):
        if 0 < left < (plan.fields.get(name) or 0):
            plan.report(FixCode.MAX_TOKENS_CLAMPED, name, f"{plan.fields[name]} to {left}, what the context has left")
            plan.fields[name] = left


def at_floor(plan: Plan, visuals: list[Visual]) -> list[Visual]:
    return _capped(plan, visuals, 0)


def within(plan: Plan, visual: Visual, tokens: int, images: int) -> Visual | None:
    """Returns the visual at a size that takes at most `tokens`, or None if the budget would not make it that small."""
    each = int((tokens - _overhead_tokens(plan, visual)) / visual.frame_count / plan.limits.cost_factor)
    cost = plan.frame_cost(visual, images)
    if cost > each and "budget" not in plan.settings.disable:
        visual = _shrunk(plan, visual, next((cap for cap in _token_caps(cost) if cap <= each), 0), images)
    return visual if plan.frame_cost(visual, images) <= each else None


def note_cost(plan: Plan) -> int:
    """The tokens that an evicted image still takes."""
    return plan.model.note_tokens + _SEAM_TOKENS


def with_document_floors(plan: Plan, visuals: list[Visual]) -> list[Visual]:
    """Gives each document the floor at which it is still legible."""
    floor_tokens = cache(partial(documents.floor_tokens, plan.model.geometry))  # Most pages are of one size.

    def with_floor(visual: Visual) -> Visual:
        if not documents.is_document(visual):
            return visual
        floor = floor_tokens(visual.unscaled, visual.size, documents.legible_detail(visual))
        return replace(visual, floor_tokens=floor)

    return list(map(with_floor, visuals))


def _protect_documents(plan: Plan) -> None:
    """Keeps all documents legible if they fit so, or else those of the newest turn, if need be by evicting."""
    visuals = plan.visuals
    if not any(map(documents.is_document, visuals)):
        return
    protected = with_document_floors(plan, visuals)
    if required_tokens(plan, at_floor(plan, protected)) <= available_tokens(plan):
        plan.swap_visuals(protected)
        return
    newest = [old if old.in_history and not old.slices else new for old, new in zip(visuals, protected, strict=True)]
    evictable = set() if "history" in plan.settings.disable else set(history.eviction_order(plan).old)
    staying = [visual for index, visual in enumerate(newest) if index not in evictable]
    notes = (len(visuals) - len(staying)) * note_cost(plan)
    if required_tokens(plan, at_floor(plan, staying)) + notes <= available_tokens(plan):
        plan.swap_visuals(newest)


def _tokens_left(plan: Plan, images: int) -> int:
    assert plan.limits.context
    return plan.limits.context - plan.text.tokens - images


def _capped(plan: Plan, visuals: list[Visual], cap: int) -> list[Visual]:
    images = plan.image_count(visuals)
    return [_shrunk(plan, visual, cap, images) for visual in visuals]


def _shrunk(plan: Plan, visual: Visual, cap: int, images: int) -> Visual:
    if shapes.must_not_shrink(plan, visual) or not plan.is_priced(visual):
        return visual
    profile = plan.model.profile
    floor = profile.video.floor_tokens if profile.video and visual.is_video else profile.floor_tokens
    return shapes.shrunk(plan, visual, max(cap, floor, visual.floor_tokens), images)


def _token_caps(top: int) -> Iterator[int]:
    """Yields caps that fall by the root of two. They are the same for every request, so an old image seldom changes."""
    return (round(2 ** (half / 2)) + 2 for half in range(math.ceil(2 * math.log2(top)), 11, -1))


def _largest_within(plan: Plan, visuals: list[Visual], floor: list[Visual], limit: float) -> list[Visual]:
    """Finds the highest token cap that fits `limit`. All images share the cap, so the costliest shrink first."""
    images = plan.image_count(visuals)
    ladder = (_capped(plan, visuals, cap) for cap in _token_caps(max(plan.frame_cost(v, images) for v in visuals)))
    chosen = next((step for step in ladder if required_tokens(plan, step) <= limit), floor)

    # Where the geometry's steps are coarse, the newest images take up the slack.
    used = required_tokens(plan, chosen)
    for index in reversed(range(len(chosen))):
        if 2 * used >= limit:
            break
        weight = plan.model.billed_frames(chosen[index]) * plan.limits.cost_factor
        current_cost = plan.frame_cost(chosen[index], images)
        larger = _shrunk(plan, visuals[index], current_cost + int((limit - used) / weight), images)
        gain = math.ceil(weight * (plan.frame_cost(larger, images) - current_cost))
        if gain > 0 and used + gain <= limit:
            chosen[index], used = larger, used + gain
    return chosen


def _evict(plan: Plan) -> None:
    """Evicts the oldest images. The rest stay at the floor, or their size would change again on the next turn."""
    visuals = plan.visuals
    old, last_resort = ([], []) if "history" in plan.settings.disable else history.eviction_order(plan)
    order = old + last_resort
    note = note_cost(plan)

    # Each image is sized as if it were alone. Where cost depends on the number of images, sizes would otherwise change
    # with every eviction.
    smallest = [_shrunk(plan, visual, 0, 1) for visual in visuals]

    def kept(count: int) -> list[Visual]:
        gone = set(order[:count])
        return [visual for index, visual in enumerate(smallest) if index not in gone]

    def fits(count: int) -> bool:
        return required_tokens(plan, kept(count)) + count * note <= available_tokens(plan)

    def leaves_a_token(count: int) -> bool:
        return _tokens_left(plan, required_tokens(plan, kept(count)) + count * note) > 0

    fewest = bisect_left(range(len(old)), True, key=fits)
    count = min(len(old), history.rounded_up(fewest, _eviction_batch(len(visuals) - fewest)))
    # All slices of an image go at once, which is too much to lose only to round the number up.
    count = next((place for place in range(fewest, count) if visuals[old[place]].slices), count)
    if not leaves_a_token(count):
        # More go only in place of a refusal. They then make room for a whole answer, but not by taking the last image.
        needed = bisect_left(range(len(order)), True, count, key=leaves_a_token)
        count = bisect_left(range(min(len(order), len(visuals) - 1)), True, needed, key=fits)
    floor = kept(count)
    history.evict(plan, order[:count], "the context is full")
    plan.swap_visuals(floor)
    plan.text = replace(plan.text, tokens=plan.text.tokens + count * note)
    # If any token is left, a brief answer is better than a refusal.
    if _tokens_left(plan, required_tokens(plan, floor)) < 1:
        _refuse(plan, floor)


def _eviction_batch(fitting: int) -> int:
    """Returns how many images are evicted at a time. It is a power of two, so that it holds while the text grows.

    It is about half of those that fit. Where few fit it is more, or every other turn would lose its prefix.
    """
    return 1 << (max(1, fitting // 2, min(fitting * 3 // 4, 8), min(fitting, 4)).bit_length() - 1)


def _refuse_to_shrink(plan: Plan) -> None:
    """With `--oversize reject`, refuses a request whose editable images do not fit even without all others."""
    newest = [visual for visual in plan.visuals if visual.is_editable]
    pinned = [visual for visual in newest if shapes.must_not_shrink(plan, visual)]
    if not pinned or required_tokens(plan, at_floor(plan, newest)) <= available_tokens(plan):
        return
    lenient = replace(plan, settings=plan.settings.model_copy(update={"oversize": "resize"}))
    floor = at_floor(lenient, newest)
    if required_tokens(lenient, floor) > available_tokens(plan):
        if (
            _tokens_left(plan, required_tokens(plan, at_floor(plan, newest))) > 0
            or _tokens_left(plan, required_tokens(plan, floor)) < 1
        ):
            return  # It is the text that leaves no room.
        fitting = floor
    else:
        fitting = _largest_within(lenient, newest, floor, available_tokens(plan))
    images = plan.image_count(newest)
    pairs = [pair for pair in zip(newest, fitting, strict=True) if shapes.must_not_shrink(plan, pair[0])]
    worst, smaller = max(pairs, key=lambda pair: plan.frame_cost(pair[0], images) - plan.frame_cost(pair[1], images))
    others = ""
    if len(newest) > 1:
        others = f" ({plan.cost(newest)} with the others of its turn, which may have to shrink too)"
    problem = (
        f"costs {plan.frame_cost(worst, images)} tokens{others}, "
        f"and there is room for {max(0, available_tokens(plan))} in the context of {plan.limits.context}"
    )
    raise shapes.too_large(worst, problem, smaller.size)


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
