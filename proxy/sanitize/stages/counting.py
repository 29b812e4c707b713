"""Finds out how many tokens the text takes, as exactly as the later stages need."""

import asyncio

from proxy.core.conversation import COUNTING, Text, parts_of
from proxy.core.errors import ErrorCode, ProxyError
from proxy.engines.base import EngineQuery
from proxy.sanitize import text_size
from proxy.sanitize.plan import Certainty, Plan, TextSize
from proxy.sanitize.resources import Resources
from proxy.sanitize.stages import budget, grounding, slices

_COUNTED_AT_ONCE = 100_000  # characters
_ALWAYS_TAKEN = 8_000_000  # characters
_MOST_CHARACTERS_PER_TOKEN = 16  # Prose and code have three to five.


def most_characters(plan: Plan) -> int:
    """More text than this surely overflows the context."""
    return _MOST_CHARACTERS_PER_TOKEN * plan.limits.context if plan.limits.context else _ALWAYS_TAKEN


def has_huge_text(plan: Plan) -> bool:
    """Whether the text is far beyond the context. Merely searching it for tokens would hold up other clients."""
    if not (plan.is_long and plan.limits.context) or plan.limits.context_is_guess or "budget" in plan.settings.disable:
        return False
    if plan.may_overflow or plan.fields.get("truncate_prompt_tokens"):
        return False
    return _characters(plan) > _most_taken(plan)


def refuse_huge_text(plan: Plan) -> None:
    if has_huge_text(plan):
        message = (
            f"This model's maximum context length is {plan.limits.context} tokens. The text has "
            f"{_characters(plan)} characters, and at most {_most_taken(plan)} are taken. Shorten the messages."
        )
        raise ProxyError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message, "messages")


def _characters(plan: Plan) -> int:
    return sum(len(part.text) for part in parts_of(plan.messages, Text))


def _most_taken(plan: Plan) -> int:
    return max(_ALWAYS_TAKEN, most_characters(plan))


async def count_text(plan: Plan, resources: Resources) -> None:
    plan.most_beside_text = text_size.most_beside_text(plan)
    plan.text = text_size.upper_bound(plan)
    # Mapping coordinates rests on the prediction, so then it must be close enough to be checked.
    maps = grounding.maps_pixels(plan) and any(visual.is_resized for visual in plan.visuals)
    reports_size = plan.features.early_usage and not plan.model.dialect.capabilities.streams_usage
    may_slice = slices.are_wanted(plan)
    if resources.is_dry_run or maps or reports_size or may_slice or not budget.fits_untouched(plan):
        await recount(plan, resources.query)


async def recount(plan: Plan, query: EngineQuery) -> None:
    plan.text = await _count(plan, query)
    plan.counted_labels = text_size.labels(plan)


async def overflows(plan: Plan, query: EngineQuery) -> bool:
    """Whether the text leaves the context no room for an answer, beside the smallest of the newest turn's images."""
    if plan.limits.context is None:
        return False
    images = sum(not visual.in_history for visual in plan.visuals)
    return (await _count(plan, query)).tokens + images * plan.model.profile.floor_tokens >= plan.limits.context


async def count_labels(plan: Plan, resources: Resources) -> None:
    """Counts the text again if labels have come or gone since it was counted."""
    if plan.counted_labels not in (None, text_size.labels(plan)):
        await recount(plan, resources.query)


async def _count(plan: Plan, query: EngineQuery) -> TextSize:
    model, prompt = plan.model, await asyncio.to_thread(text_size.prompt, plan)

    async def encode(text: str) -> list[int] | None:
        if model.tokenizer:
            return await asyncio.to_thread(model.tokenizer.encode, text)
        return await model.dialect.encode(query, text)

    total = model.template_overhead_tokens + text_size.sound_tokens(plan)
    for start in range(0, len(prompt), _COUNTED_AT_ONCE):
        if plan.limits.context and total > plan.limits.context and plan.route not in COUNTING:
            return TextSize(total, Certainty.AT_LEAST)
        tokens = await encode(prompt[start : start + _COUNTED_AT_ONCE])
        if tokens is None:
            return TextSize(text_size.estimate(prompt) + text_size.sound_tokens(plan), Certainty.ESTIMATED)
        total += len(tokens)
    return TextSize(total, Certainty.COUNTED)
