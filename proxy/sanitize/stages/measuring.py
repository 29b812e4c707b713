"""For a model that no scheme fits, asks the engine what this request's images cost, as they are and when smaller."""

from contextlib import suppress
from dataclasses import replace

from proxy.core.conversation import Size, Visual
from proxy.core.errors import ProxyError
from proxy.discovery.learning.meters import Interrupted, KeyRefused
from proxy.models.geometry.measured import Measured
from proxy.sanitize import text_size
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources
from proxy.sanitize.stages import budget

# This many sizes are asked about for one request, beginning with its newest image, and the rest are estimated.
_MOST_SIZES = {False: 128, True: 32}  # The key is whether a probe makes the engine generate.


async def measure_sizes(plan: Plan, resources: Resources) -> None:
    meter = resources.costs.meter
    if not (meter and isinstance(plan.model.geometry, Measured)):
        return
    # A probe that generates costs as much as the request itself, so it is spared where the estimate leaves room.
    if meter.generates and (resources.is_dry_run or not _to_shrink(plan)):
        return
    with suppress(ProxyError, Interrupted, KeyRefused):  # The client's own request will find out what is wrong.
        for visual in _images(plan):
            await _measure(plan, resources, visual.size)
        for visual in _to_shrink(plan):
            for size in _geometry(plan).smaller(visual.size):
                cost = await _measure(plan, resources, size)
                if cost and plan.limits.context and cost >= plan.limits.context:
                    break


def _geometry(plan: Plan) -> Measured:
    assert isinstance(plan.model.geometry, Measured)
    return plan.model.geometry


def _images(plan: Plan) -> list[Visual]:
    return [visual for visual in reversed(plan.visuals) if not plan.model.is_clip(visual)]


def _to_shrink(plan: Plan) -> list[Visual]:
    """The images that a later stage may want smaller."""
    if not budget.fits_untouched(replace(plan, text=text_size.upper_bound(plan))):
        return _images(plan)
    cap = min(filter(None, (plan.settings.max_image_tokens, plan.limits.item_tokens)), default=None)
    return [
        each
        for each in _images(plan)
        if (each.hints.low_detail and plan.settings.shrink_low_detail) or (cap and plan.frame_cost(each, 1) > cap)
    ]


async def _measure(plan: Plan, resources: Resources, size: Size) -> int | None:
    """Gives the plan a geometry of its own that knows this size, so that other requests do not sway its sizes."""
    geometry, meter = _geometry(plan), resources.costs.meter
    assert meter
    if size in geometry.costs or len(geometry.costs) >= _MOST_SIZES[meter.generates]:
        return geometry.costs.get(size)
    cost = await resources.costs.cost_of(size, resources.query)
    if cost:
        plan.model = replace(plan.model, measured=geometry.knowing({size: cost}))
    return cost
