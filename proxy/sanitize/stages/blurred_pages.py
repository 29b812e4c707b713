"""No answer rests on a page that the budget has made unreadable, unless the operator says `--illegible report`."""

from dataclasses import replace

from proxy.core.conversation import Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.sanitize.plan import Plan
from proxy.sanitize.stages import budget, crowding, detail, document_pages, history, shapes

_NOTICEABLE = 0.9  # A page that keeps this share of the detail that it would have alone is no worse for the budget.


def refuse_or_evict(plan: Plan) -> None:
    """An older document gives way to a note, unless it is what the conversation is still about."""
    if plan.settings.illegible == "report" or not plan.generates or not (plan.limits.context and plan.is_squeezed):
        return
    visuals = plan.visuals
    images = plan.image_count(visuals)
    blurred = [index for index, visual in enumerate(visuals) if _is_blurred(plan, visual, images)]
    if not blurred:
        return
    last = visuals[blurred[-1]]
    pages = [_alone(plan, visual) for visual in visuals if visual.path == last.path]
    needed = budget.required_tokens(plan, budget.at_floor(plan, pages, legible=True))
    figures = f"{len(pages)} page image(s) need {needed} tokens to be legible"
    if not last.in_history:
        message = (
            f"The document would be too small to read: {figures}, and the context has "
            f"{max(0, crowding.room_for_images(plan))} left for all images. {document_pages.ADVICE}"
        )
        raise ProxyError(ErrorCode.IMAGE_ILLEGIBLE, message).at(last.path)
    if last.path == visuals[-1].path and needed < crowding.room_for_images(plan) + plan.text.tokens:
        message = (
            f"This model's maximum context length is {plan.limits.context} tokens. The text takes {plan.text.tokens}, "
            f"and the document's {figures}. Shorten the messages. {document_pages.ADVICE}"
        )
        raise ProxyError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message, "messages")
    if "history" not in plan.settings.disable:
        history.evict(plan, blurred, "the context has no room for the page at a size that can be read")


def _is_blurred(plan: Plan, visual: Visual, images: int) -> bool:
    geometry = plan.geometry_of(visual)
    if not visual.frames[0].is_page or visual.is_never_rejected or not detail.is_lost(plan, visual, images):
        return False
    kept, most = (geometry.detail(visual.unscaled, each.size, images) for each in (visual, _alone(plan, visual)))
    return kept < _NOTICEABLE * most


def _alone(plan: Plan, visual: Visual) -> Visual:
    """Returns the page at the size that the model, the client's hints and the operator's limits leave it."""
    geometry = plan.geometry_of(visual)
    whole = visual.sized(geometry.in_range(geometry.hinted(visual.unscaled, visual.hints)))
    return shapes.capped(replace(plan, resize_causes={}), whole, 1)
