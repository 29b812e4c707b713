"""Evicts old images. Clients resend their history, so refusing it would end the conversation for good."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from proxy.core.conversation import Part, Standing, Text, Unreadable, Visual
from proxy.core.errors import ErrorCode, ProxyError, too_many_parts
from proxy.core.fixes import FixCode
from proxy.discovery.model_info import NOTE
from proxy.sanitize.plan import Plan

UNREADABLE_NOTE = "[attachment could not be read]\n"


class EvictionOrder(NamedTuple):
    """The visuals that may be evicted, as indexes of `plan.visuals`, in the order in which they go."""

    old: list[int]  # These go several at a time, which keeps the prompt's prefix for the next turns.
    last_resort: list[int]  # These go one by one: the pinned ones, then the newest turn's that are not editable.


def eviction_order(plan: Plan) -> EvictionOrder:
    visuals = plan.visuals
    # The pages of a document have one path, and count as one attachment.
    first_paths = list(dict.fromkeys(visual.path for visual in visuals))[: plan.settings.pin_images]
    history = [index for index, visual in enumerate(visuals) if visual.in_history]
    pinned = [index for index in history if visuals[index].path in first_paths]
    newest = [index for index, visual in enumerate(visuals) if visual.standing is Standing.NEWEST_TURN]
    return EvictionOrder(sorted(set(history) - set(pinned)), [*reversed(pinned), *newest])


def note_unreadable(plan: Plan) -> None:
    def noted(part: Part) -> Part:
        if not isinstance(part, Unreadable):
            return part
        plan.report(FixCode.MEDIA_UNREADABLE, part.path, part.reason)
        return Text(UNREADABLE_NOTE)

    plan.map_parts(noted)


def bound_frames(plan: Plan) -> None:
    """Applies --max-media-parts: before anything is loaded, and again once files have become frames and pages."""
    most = plan.settings.max_media_parts

    def parts(visual: Visual) -> int:
        return 1 if visual.timeline.file and plan.model.is_clip(visual) else visual.frame_count

    newest = sum(parts(visual) for visual in plan.visuals if visual.is_editable)
    if newest > most:
        raise too_many_parts(newest, most)
    _evict_down_to(plan, most, parts, f"a request may hold {most} images and frames")


def evict_over_limit(plan: Plan) -> None:
    visuals = plan.visuals
    limit, total = plan.limits.images, plan.image_count(visuals)
    if limit is None or total <= limit:
        return
    newest = [visual for visual in visuals if visual.is_editable]
    count = plan.image_count(newest)
    if count and not limit:
        message = "This model takes no images. Send the message without them."
        raise ProxyError(ErrorCode.TOO_MANY_IMAGES, message).at(newest[0].path)
    if count > limit:
        raise ProxyError(
            ErrorCode.TOO_MANY_IMAGES,
            f"The last user message has {count} images, and a prompt may hold {limit}. "
            f"Send fewer, or raise {plan.model.dialect.capabilities.flags.image_limit} and the proxy's --max-images.",
            newest[min(limit, len(newest) - 1)].path,
        )
    _evict_down_to(plan, limit, plan.model.image_count, f"a prompt may hold {limit} image(s)")
    plan.room_share = max(plan.image_count(plan.visuals), 1) / max(limit, 1)


def evict_clips_over_limit(plan: Plan) -> None:
    limit = plan.limits.clips
    if limit is not None:
        _evict_down_to(plan, limit, plan.model.is_clip, f"a prompt may hold {limit} video(s)")


def _evict_down_to(plan: Plan, limit: int, weigh: Callable[[Visual], int], reason: str) -> None:
    visuals = plan.visuals
    excess = sum(map(weigh, visuals)) - limit
    # Half the limit is evicted at a time, so that the turns in between keep the prefix that the engine has cached.
    wanted = rounded_up(excess, (limit + 1) // 2 or 1)
    if excess <= 0:
        return
    order, evicted = eviction_order(plan), []
    for index in order.old:
        visual = visuals[index]
        # All slices of an image go at once, which is too much to lose only to round the number up.
        is_spared = visual.slices and excess <= 0
        if wanted > 0 and weigh(visual) and not is_spared:
            evicted.append(index)
            excess -= weigh(visual)
            wanted -= weigh(visual)
    for index in order.last_resort:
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


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step
