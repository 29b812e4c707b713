"""Loads a request's media before the plan is made, and renders them once it is."""

from proxy.sanitize import text_size
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources


async def load(plan: Plan, resources: Resources) -> None:
    """Fetches or decodes each file and reads its header. No pixels are touched yet."""
    plan.messages = await resources.media.load(plan.messages, plan.fixes)
    plan.is_long = plan.is_long or text_size.is_long(plan)  # A PDF has become its pages.


async def render(plan: Plan, resources: Resources) -> None:
    """Decodes each image, and encodes it again if its size or format must change."""
    readable = plan.model.dialect.capabilities.image_formats
    plan.messages = await resources.media.render(plan.messages, plan.fixes, plan.model.is_clip, readable)
