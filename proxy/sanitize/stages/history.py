"""Evicts old images. Clients resend their history, so refusing it would end the conversation for good."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from proxy.core.conversation import Part, Text, Unreadable, Visual
from proxy.core.errors import ErrorCode, ProxyError, too_many_parts
from proxy.core.fixes import FixCode
from proxy.discovery.model_info import NOTE
from proxy.sanitize.plan import Plan


class EvictionOrder(NamedTuple):
    """The visuals that may be evicted, as indexes of `plan.visuals`, in the order in which they go."""

    old: list[int]  # These go several at a time, which keeps the prompt's prefix for the next turns.
    pinned: list[int]  # These and the next go one by one, and only in place of a refusal.
    passed_over: list[int]  # These are of the newest turn, but the user has written again since.


def eviction_order(plan: Plan) -> EvictionOrder:
    if "history" in plan.settings.disable:
        return EvictionOrder([], [], [])
    return _eviction_order(plan)


def _eviction_order(plan: Plan) -> EvictionOrder:
    visuals = plan.visuals
    # The pages of a document have one path, and count as one attachment.
    first_paths = list(dict.fromkeys(visual.path for visual in visuals))[: plan.settings.pin_images]
    history = [index for index, visual in enumerate(visuals) if visual.in_history]
    pinned = [index for index in history if visuals[index].path in first_paths]
    passed_over = [index for index, visual in enumerate(visuals) if not (visual.in_history or plan.must_send(visual))]
    return EvictionOrder(sorted(set(history) - set(pinned)), pinned[::-1], passed_over)


def latest_start(plan: Plan) -> int:
    """The index in `plan.visuals` of the first image of the latest turn that has any."""
    visuals = plan.visuals
    if visuals and not visuals[-1].in_history:
        return sum(visual.in_history for visual in visuals)
    latest = 0
    for message in reversed(plan.messages):
        if message.role == "assistant" and latest:
            break
        latest += len(message.visuals)
    return len(visuals) - latest


def note_cost(plan: Plan) -> int:
    """The tokens that an evicted image still takes. Its note may split a token on either side."""
    return plan.model.note_tokens + 2


def note_unreadable(plan: Plan) -> None:
    """The note has the reason's first sentence. The rest is advice, which the model could take for an instruction."""

    def noted(part: Part) -> Part:
        if not isinstance(part, Unreadable):
            return part
        plan.report(FixCode.MEDIA_UNREADABLE, part.path, part.reason)
        cause = part.reason.partition(". ")[0].removesuffix(".")
        return Text(f"[attachment could not be read] {cause}.\n")

    plan.map_parts(noted)


def keep_to_limits(plan: Plan) -> None:
    """Applies the limits on the number of images. A stage that changes that number calls it."""
    _bound_frames(plan)
    if "history" not in plan.settings.disable:
        _evict_over_limit(plan)


def _bound_frames(plan: Plan) -> None:
    most = plan.settings.max_media_parts

    def parts(visual: Visual) -> int:
        return 1 if visual.timeline.file and plan.model.is_clip(visual) else visual.frame_count

    newest = sum(parts(visual) for visual in plan.visuals if plan.must_send(visual))
    if newest > most:
        raise too_many_parts(newest, most)
    _evict_down_to(plan, most, parts, f"a request may hold {most} images and frames")


def _evict_over_limit(plan: Plan) -> None:
    visuals = plan.visuals
    limit, total = plan.limits.images, plan.image_count(visuals)
    if limit is None or total <= limit:
        return
    # Nobody can give sight to a model that takes no images, so there a tool's image becomes a note.
    newest = [visual for visual in visuals if (plan.must_send(visual) if limit else visual.is_editable)]
    count = plan.image_count(newest)
    if count and not limit:
        message = "This model takes no images. Send the message without them."
        raise ProxyError(ErrorCode.TOO_MANY_IMAGES, message).at(newest[0].path)
    if count > limit:
        raise ProxyError(
            ErrorCode.TOO_MANY_IMAGES,
            f"The newest turn has {count} images, and a prompt may hold {limit}. "
            f"Send fewer, or raise {plan.model.dialect.capabilities.flags.image_limit} and the proxy's --max-images.",
            newest[min(limit, len(newest) - 1)].path,
        )
    _evict_down_to(plan, limit, plan.model.image_count, f"a prompt may hold {limit} image(s)")
    earlier = plan.image_count(plan.visuals[: latest_start(plan)])
    if earlier:
        plan.room_share = earlier / (earlier + limit - plan.image_count(plan.visuals))


def evict_clips_over_limit(plan: Plan) -> None:
    limit = plan.limits.clips
    if limit is not None and "history" not in plan.settings.disable:
        _evict_down_to(plan, limit, plan.model.is_clip, f"a prompt may hold {limit} video(s)")


def _evict_down_to(plan: Plan, limit: int, weigh: Callable[[Visual], int], reason: str) -> None:
    visuals = plan.visuals
    excess = sum(map(weigh, visuals)) - limit
    # Half the limit is evicted at a time, so that the turns in between keep the prefix that the engine has cached.
    wanted = rounded_up(excess, (limit + 1) // 2 or 1)
    if excess <= 0:
        return
    order, evicted = _eviction_order(plan), []
    for index in order.old:
        visual = visuals[index]
        # All slices of an image go at once, which is too much to lose only to round the number up.
        is_spared = visual.slices and excess <= 0
        if wanted > 0 and weigh(visual) and not is_spared:
            evicted.append(index)
            excess -= weigh(visual)
            wanted -= weigh(visual)
    tools = [index for index, visual in enumerate(visuals) if plan.must_send(visual) and not visual.is_editable]
    for index in order.pinned + order.passed_over + ([] if limit else tools):
        if excess > 0 and weigh(visuals[index]):
            evicted.append(index)
            excess -= weigh(visuals[index])
    if evicted:
        evict(plan, evicted, reason)


def evict(plan: Plan, indexes: Collection[int], reason: str) -> None:
    """Replaces the visuals at these indexes of `plan.visuals` with a short text."""
    evicted = set(indexes)

    def successor(index: int, visual: Visual) -> Part:
        if index not in evicted:
            return visual
        plan.report(FixCode.IMAGE_EVICTED, visual.path, reason)
        return Text(NOTE)

    plan.swap_visuals([successor(index, visual) for index, visual in enumerate(plan.visuals)])
    plan.text = replace(plan.text, tokens=plan.text.tokens + len(evicted) * note_cost(plan))


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step
