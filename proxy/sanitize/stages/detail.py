"""Says so when a page or a long, thin image reaches the model too small to be read. Photos are never judged."""

from dataclasses import replace
from functools import partial

from proxy.core.concurrency import gather_or_cancel
from proxy.core.conversation import Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.core.request_options import FIELD
from proxy.sanitize import documents
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources
from proxy.sanitize.stages import budget, shapes, slices


async def recognize_scans(plan: Plan, resources: Resources) -> None:
    """Looks at the pixels of an image that has the shape of a sheet of paper, but only if it may lose detail."""
    if not any(map(documents.could_be_scan, plan.visuals)):
        return
    images, is_tight = plan.image_count(plan.visuals), not budget.fits_untouched(plan)

    async def recognized(visual: Visual) -> Visual:
        scan, geometry = replace(visual, is_scan=True), plan.geometry_of(visual)
        matters = documents.could_be_scan(visual) and (is_tight or documents.is_illegible(geometry, scan, images))
        return scan if matters and await resources.media.is_scan(visual.frames[0]) else visual

    plan.swap_visuals(await gather_or_cancel(partial(recognized, visual) for visual in plan.visuals))


def report_loss(plan: Plan) -> None:
    images = plan.image_count(plan.visuals)
    for visual in plan.visuals:
        if not documents.is_illegible(plan.geometry_of(visual), visual, images):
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
    subject = f"{'each slice of' if visual.slices else 'a document of'} {visual.unscaled}"
    effective = geometry.effective(visual.size, images)
    if geometry.crop(visual.size):
        return f"the model sees only the middle square of {subject}, at {effective}"
    return f"the model sees {subject} at {effective}, too small for ordinary print"


def _remedy(plan: Plan, visual: Visual) -> str:
    """Names the narrowest of the limits that the image has met."""
    geometry = plan.geometry_of(visual)
    follows_detail = plan.settings.shrink_low_detail or documents.is_thin_image(visual)
    if shapes.asks_for_less(plan, visual) and (follows_detail or not visual.hints.low_detail):
        return "Leave out the hint that lowers its resolution."
    if documents.is_thin_image(visual):
        if not plan.leaves_room_for_answer:
            return "Cut it into several inputs."
        obstacle = slices.obstacle(plan) or "the context or the limit on images has no room"
        reason = f"It is not sliced{' further' if visual.slices else ''}, because {obstacle}."
        return f"{reason} {_split_advice('slice') if visual.original.aspect < 1 else 'Send it in parts.'}"
    alone = visual.sized(geometry.in_range(visual.original))
    if documents.is_illegible(geometry, alone, 1):
        return "The model's own processor allows no more. Send it in parts, or raise the engine's limit on resolution."
    cap = shapes.token_cap(plan, visual)
    if cap and documents.is_illegible(geometry, shapes.shrunk(plan, alone, cap), 1):
        return f"One image may cost {cap:,} tokens. Raise that limit, or send the page in parts."
    if len(plan.visuals) == 1:
        return "Shorten the text, lower max_tokens, or give the engine a longer context."
    if plan.generates and not visual.is_split_page:
        return f"{_split_advice('page')} Or send fewer pages at a time."
    return "Send fewer images at a time."


def _split_advice(unit: str) -> str:
    return f'Send "{FIELD}": {{"split": "pages"}} for one call per {unit}.'
