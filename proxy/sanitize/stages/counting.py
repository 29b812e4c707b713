"""Finds out how many tokens the text takes, as exactly as the later stages need."""

import asyncio

from proxy.core.conversation import COUNTING
from proxy.engines.base import EngineQuery
from proxy.sanitize import documents, text_size
from proxy.sanitize.plan import Certainty, Plan, TextSize
from proxy.sanitize.resources import Resources
from proxy.sanitize.stages import budget, grounding

_COUNTED_AT_ONCE = 100_000  # characters


async def count_text(plan: Plan, resources: Resources) -> None:
    plan.text = text_size.upper_bound(plan)
    # Mapping coordinates rests on the prediction, so then it must be close enough to be checked.
    maps = grounding.maps_pixels(plan.model, plan.settings) and any(visual.is_resized for visual in plan.visuals)
    reports_size = plan.features.early_usage and not plan.model.dialect.capabilities.streams_usage
    may_slice = any(map(documents.is_thin_image, plan.visuals))
    if resources.always_count or maps or reports_size or may_slice or not budget.fits_untouched(plan):
        plan.text = await _count(plan, resources.query)
        plan.counted_labels = text_size.labels(plan)


async def recount_labels(plan: Plan, resources: Resources) -> None:
    """Counts the text again if labels have come or gone since it was counted."""
    if plan.counted_labels not in (None, text_size.labels(plan)):
        plan.text = await _count(plan, resources.query)
        plan.counted_labels = text_size.labels(plan)


async def _count(plan: Plan, query: EngineQuery) -> TextSize:
    model, prompt = plan.model, await asyncio.to_thread(text_size.prompt, plan)

    async def encode(text: str) -> list[int] | None:
        if model.tokenizer:
            return await asyncio.to_thread(model.tokenizer.encode, text)
        return await model.dialect.encode(query, text)

    total = model.template_overhead_tokens
    for start in range(0, len(prompt), _COUNTED_AT_ONCE):
        if plan.limits.context and total > plan.limits.context and plan.route not in COUNTING:
            return TextSize(total, Certainty.AT_LEAST)
        tokens = await encode(prompt[start : start + _COUNTED_AT_ONCE])
        if tokens is None:
            return text_size.estimate(prompt)
        total += len(tokens)
    return TextSize(total, Certainty.COUNTED)
