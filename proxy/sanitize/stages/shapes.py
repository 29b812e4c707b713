"""Chooses the size of each image on its own, before the budget looks at them together."""

import math

from proxy.core.conversation import Size, Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.discovery.model_info import CAUTIOUS_PIXELS
from proxy.sanitize.plan import Plan

_ENGINE_BUG = "This version of the engine would fail on the original size."


def shrunk(plan: Plan, visual: Visual, cap: int, images: int = 1) -> Visual:
    """Returns the visual with each frame within `cap` tokens, or as near as the geometry allows."""
    if plan.frame_cost(visual, images) <= cap:
        return visual
    geometry = plan.geometry_of(visual)
    smaller = visual.sized(geometry.in_range(geometry.shrink(visual.size, cap, images)))
    return smaller if plan.frame_cost(smaller, images) < plan.frame_cost(visual, images) else visual


def bring_into_range(plan: Plan) -> None:
    def in_range(visual: Visual) -> Visual:
        size = plan.model.geometry.in_range(visual.size)
        if plan.model.bugs and size != plan.model.profile.geometry.in_range(visual.size):
            plan.report(FixCode.ENGINE_BUG_AVOIDED, visual.path, "; ".join(bug.reason for bug in plan.model.bugs))
            return plan.resized(visual, size, _ENGINE_BUG)
        return plan.resized(visual, size, "The model does not take an image of this size or shape.")

    plan.swap_visuals(map(in_range, plan.visuals))


def asks_for_less(plan: Plan, visual: Visual) -> bool:
    """Whether the client's own hints lower the image's resolution."""
    hinted = plan.model.geometry.hinted(visual.original, visual.hints)
    return visual.hints.low_detail or hinted.area < visual.original.area


def token_cap(plan: Plan, visual: Visual) -> int | None:
    """The most that a frame may cost. The operator's cap is per image or frame; the engine's per image or clip."""
    per_item = plan.model.billed_frames(visual) if plan.model.is_clip(visual) else 1
    caps = [plan.settings.max_image_tokens]
    if plan.limits.item_tokens and plan.is_priced(visual):
        caps.append(max(1, plan.limits.item_tokens // per_item))
    return min(filter(None, caps), default=None)


def apply_cap(plan: Plan) -> None:
    images = plan.image_count(plan.visuals)
    plan.swap_visuals([capped(plan, visual, images) for visual in plan.visuals])


def capped(plan: Plan, visual: Visual, images: int) -> Visual:
    """Returns the visual within the limits that hold for each image."""
    if plan.model.needs_caution and not plan.model.is_clip(visual) and visual.size.area > CAUTIOUS_PIXELS:
        cautious = plan.model.geometry.in_range(visual.size.scaled(math.sqrt(CAUTIOUS_PIXELS / visual.size.area)))
        visual = plan.resized(visual, cautious, "What an image costs this model is unknown, so it is kept small.")
    if visual.hints.low_detail and plan.settings.shrink_low_detail:
        low = shrunk(plan, visual, plan.model.profile.floor_tokens)
        visual = plan.resized(visual, low.size, "The request asks for low detail (--shrink-low-detail).")
    cap = token_cap(plan, visual)
    if not cap or plan.frame_cost(visual, images) <= cap:
        return visual
    # The image is sized as if it were alone, since it may be once the budget has evicted others.
    smaller = shrunk(plan, visual, cap)
    if smaller is not visual and must_not_shrink(plan, visual):
        cost = plan.frame_cost(visual, images)
        raise too_large(visual, f"costs {cost} tokens, and one image may cost {cap}", smaller.size)
    source = "--max-image-tokens" if cap == plan.settings.max_image_tokens else "the engine's limit"
    return plan.resized(visual, smaller.size, f"One image may cost {cap:,} tokens ({source}).")


def avoid_engine_bugs(plan: Plan) -> None:
    for bug in plan.model.bugs:
        if bug.fit_within and plan.image_count(plan.visuals) >= bug.from_images:
            steered = []
            for visual in plan.visuals:
                size = plan.model.geometry.fitted_in(visual.size, bug.fit_within)
                if size != visual.size:
                    plan.report(FixCode.ENGINE_BUG_AVOIDED, visual.path, bug.reason)
                steered.append(plan.resized(visual, size, _ENGINE_BUG))
            plan.swap_visuals(steered)


def must_not_shrink(plan: Plan, visual: Visual) -> bool:
    """`--oversize reject` holds only for what the client can still change: a new image whose cost is known."""
    chosen_by_client = not visual.is_video and not visual.frames[0].is_page
    rejecting = plan.settings.oversize == "reject" and plan.model.knows_cost
    return rejecting and chosen_by_client and visual.is_editable and not visual.is_never_rejected


def too_large(visual: Visual, problem: str, would_fit: Size) -> ProxyError:
    message = f"The image, {visual.original}, {problem}. At {would_fit} it would fit."
    return ProxyError(ErrorCode.IMAGE_TOO_LARGE, message).at(visual.path)
