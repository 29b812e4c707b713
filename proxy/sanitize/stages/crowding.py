"""Makes room in the context by leaving out older files and recordings. Unlike images, they cannot shrink."""

import math
from collections.abc import Collection
from dataclasses import replace

from proxy.core.conversation import (
    Attachment,
    FileOrigin,
    Message,
    Part,
    Text,
    Visual,
    is_sound,
    parts_of,
    with_successors,
)
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.sanitize import text_size
from proxy.sanitize.plan import Certainty, Plan
from proxy.sanitize.resources import Resources
from proxy.sanitize.stages import budget, counting, document_pages
from proxy.sanitize.stages.modalities import SOUND_NOTE

FILE_NOTE = "[file omitted: the context has no room for it]\n"
_SHORT_ANSWER = 512  # tokens


def evict_huge_files(plan: Plan) -> None:
    """Older files that could never fit go before they are counted, or the conversation would be refused for good."""
    if "history" not in plan.settings.disable and counting.has_huge_text(plan):
        most = counting.most_characters(plan)
        huge = [part.origin for part in parts_of(plan.messages, Text) if part.origin and len(part.text) > most]
        _leave_out(plan, {file.path for file in huge if not plan.must_send(file)})


async def make_room(plan: Plan, resources: Resources) -> None:
    """Leaves out as few as will do, the oldest first. It acts only on counts that are certain."""
    context = plan.limits.context
    if not context or plan.limits.context_is_guess or plan.text.certainty in (Certainty.AT_MOST, Certainty.ESTIMATED):
        return
    held = {each.path: each for message in plan.messages for part in message.parts if (each := _attachment(part))}
    if not held or plan.fields.get("truncate_prompt_tokens"):
        return
    newest = budget.at_floor(plan, [visual for visual in plan.visuals if not visual.in_history], legible=True)
    room = context - budget.required_tokens(plan, newest) - _short_answer(plan)
    if plan.text.tokens > room and "history" not in plan.settings.disable:
        order = await _eviction_order(plan, list(held.values()), resources)
        too_few, enough = 0, len(order)
        while enough - too_few > 1:
            count = (too_few + enough) // 2
            trial = replace(plan, fixes=[])
            await _evict(trial, order[:count], resources)
            too_few, enough = (too_few, count) if trial.text.tokens <= room else (count, enough)
        await _evict(plan, order[:enough], resources)
    awaited = [each for each in held.values() if plan.must_send(each)]
    if awaited and plan.text.tokens >= context and not plan.may_overflow:
        raise _refusal(plan, awaited[-1])


def room_for_images(plan: Plan) -> float:
    """The tokens that images can have at most, beside the text and a short answer."""
    if not plan.limits.context:
        return math.inf
    return budget.available_tokens(replace(plan, fields={"max_tokens": _short_answer(plan)}))


def _short_answer(plan: Plan) -> int:
    return min(plan.max_tokens or _SHORT_ANSWER, _SHORT_ANSWER) if plan.leaves_room_for_answer else 1


def _attachment(part: Part) -> Attachment | None:
    if isinstance(part, Text):
        return part.origin
    return part if isinstance(part, Attachment) and text_size.seconds_of(part) else None


async def _eviction_order(plan: Plan, held: list[Attachment], resources: Resources) -> list[str]:
    """The latest file is what the conversation is about, so it stays unless no shorter conversation could hold it.

    The client is then told that the context is full, as it would be had the user typed that text.
    """
    order = [each.path for each in held if not plan.must_send(each)]
    parts = [part for message in plan.messages for part in message.parts]
    last = next(each for part in reversed(parts) if (each := part if isinstance(part, Visual) else _attachment(part)))
    if last.path in order and not is_sound(last):
        own = tuple(part for part in parts if getattr(_attachment(part), "path", None) == last.path)
        if not await counting.overflows(replace(plan, messages=[Message("", "user", own)]), resources.query):
            order.remove(last.path)
    return order


async def _evict(plan: Plan, paths: Collection[str], resources: Resources) -> None:
    if paths:
        _leave_out(plan, paths)
        plan.is_squeezed = True
        await counting.recount(plan, resources.query)


def _leave_out(plan: Plan, paths: Collection[str]) -> None:
    """The pages of a document and the parts of a recording have one path, and leave one note."""
    noted: set[str] = set()

    def successors(part: Part) -> list[Part]:
        attachment = _attachment(part)
        if not (attachment and attachment.path in paths):
            return [part]
        if attachment.path in noted:
            return []
        noted.add(attachment.path)
        code, note = (FixCode.AUDIO_EVICTED, SOUND_NOTE) if is_sound(part) else (FixCode.FILE_EVICTED, FILE_NOTE)
        plan.report(code, attachment.path, "the context is full")
        return [Text(note)]

    plan.messages = with_successors(plan.messages, successors)


def _refusal(plan: Plan, attachment: Attachment) -> ProxyError:
    taken = f"at least {plan.text.tokens}" if plan.text.certainty is Certainty.AT_LEAST else plan.text.tokens
    subject, remedy = "this recording", "Send a shorter one."
    if isinstance(attachment, FileOrigin):
        subject, remedy = "this file's text", document_pages.ADVICE if attachment.has_pages else "Send a part of it."
    message = (
        f"This model's maximum context length is {plan.limits.context} tokens. "
        f"With {subject}, the prompt takes {taken}, which leaves none for an answer. {remedy}"
    )
    return ProxyError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message).at(attachment.path)
