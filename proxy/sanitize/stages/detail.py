"""Measures the print in images, and says so when it reaches the model too small to be read."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from proxy.core.concurrency import gather_or_cancel
from proxy.core.conversation import Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.core.request_options import FIELD
from proxy.sanitize import documents, text_size
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources
from proxy.sanitize.stages import budget, shapes, slices


async def measure_print(plan: Plan, resources: Resources) -> None:
    """Looks at an image's pixels only if it loses some on its way to the model, or if the budget may shrink it."""
    if {"detail", "slices"} <= {*plan.settings.disable} or not plan.model.knows_cost:
        return
    images = plan.image_count(plan.visuals)
    is_tight = not budget.fits_untouched(replace(plan, text=text_size.upper_bound(plan)))

    async def measured(visual: Visual) -> Visual:
        if visual.is_video or not (is_tight or documents.loses_detail(plan.geometry_of(visual), visual, images)):
            return visual
        with suppress(ProxyError):  # Rendering will fail in the same way, and knows what to do then.
            height = await resources.media.print_height(visual.frames[0])
            return replace(visual, frames=(replace(visual.frames[0], print_height=height),))
        return visual

    plan.swap_visuals(await gather_or_cancel(partial(measured, visual) for visual in plan.visuals))


def is_lost(plan: Plan, visual: Visual, images: int) -> bool:
    return documents.is_illegible(plan.geometry_of(visual), visual, images) and not slices.has_slices(plan, visual)


def report_loss(plan: Plan) -> None:
    images = plan.image_count(plan.visuals)
    for visual in plan.visuals:
        if not is_lost(plan, visual, images):
            continue
        problem = f"{_loss(plan, visual, images)}. {_remedy(plan, visual)}"
        if (
            plan.settings.illegible == "reject"
            and plan.generates
            and visual.is_editable
            and not visual.is_never_rejected
        ):
            raise ProxyError(ErrorCode.IMAGE_ILLEGIBLE, problem[0].upper() + problem[1:]).at(visual.path)
        plan.report(FixCode.DETAIL_LOST, visual.path, problem)


def _loss(plan: Plan, visual: Visual, images: int) -> str:
    geometry = plan.geometry_of(visual)
    subject = f"{'each slice of' if visual.slices else 'an image of'} {visual.unscaled}"
    effective = geometry.effective(visual.size, images)
    if geometry.crop(visual.size):
        return f"the model sees only the middle square of {subject}, at {effective}"
    return f"the model sees {subject} at {effective}, too small for its print"


def _remedy(plan: Plan, visual: Visual) -> str:
    """Names the narrowest of the limits that the image has met."""
    geometry = plan.geometry_of(visual)
    if shapes.asks_for_less(plan, visual) and (plan.settings.shrink_low_detail or not visual.hints.low_detail):
        return "Leave out the hint that lowers its resolution."
    alone = replace(visual, slices=None, frames=visual.frames[:1], size=geometry.in_range(visual.original))
    if documents.is_illegible(geometry, alone, 1):
        if not plan.leaves_room_for_answer:
            return "Cut it into several inputs."
        if slices.needs_asking(plan, visual) and not slices.obstacle(plan):
            return f'Send it in parts, or with "{FIELD}": {{"slices": "all"}} to have slices follow it.'
        obstacle = slices.obstacle(plan) or "slices would not fit or not help"
        reason = f"It is not sliced{' further' if visual.slices else ''}, because {obstacle}."
        return f'{reason} Send it in parts, or with "{FIELD}": {{"check": true}} to have it transcribed in parts.'
    cap = shapes.token_cap(plan, visual)
    if cap and documents.is_illegible(geometry, shapes.shrunk(plan, alone, cap), 1):
        return f"One image may cost {cap:,} tokens. Raise that limit, or send the page in parts."
    if len(plan.visuals) == 1:
        return "Shorten the text, lower max_tokens, or give the engine a longer context."
    if plan.generates and not visual.is_split_page:
        return f'Send "{FIELD}": {{"split": "pages"}} for one call per page. Or send fewer pages at a time.'
    return "Send fewer images at a time."
