"""The first half of a request's way: load media, plan, render, and write it in the engine's dialect."""

import asyncio
from dataclasses import dataclass

from proxy.conversation import Conversation, Json, Route, Text, Unreadable, parts_of
from proxy.engines import responses
from proxy.engines.base import Ask
from proxy.errors import ErrorCode, ProxyError
from proxy.fixes import FixCode
from proxy.media.request import RequestMedia
from proxy.sanitize import budget, pipeline, text_size
from proxy.sanitize.plan import Certainty, Plan, TextSize
from proxy.settings import Settings
from proxy.upstreams.limits import Limits
from proxy.upstreams.snapshot import ServedModel

_PLANNED_IN_PLACE, _CHARACTERS_PER_PART = 200, 200  # parts and messages, and how much text weighs as one
_COUNTED_AT_ONCE = 100_000  # characters


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    route: Route  # the engine's, which need not be the client's
    body: Json


async def prepare(
    request: Conversation,
    model: ServedModel,
    settings: Settings,
    limits: Limits,
    media: RequestMedia,
    ask: Ask,
    always_count: bool = False,
) -> Prepared:
    if not request.messages:
        plan = Plan.of(request, model, settings, limits)
        pipeline.run(pipeline.FOR_RAW_PROMPTS, plan)
        return Prepared(plan, request.route, _with_stream_fields(plan, plan.fields))
    while True:
        plan = Plan.of(request, model, settings, limits)
        is_long = _is_long(plan)
        await _run(pipeline.BEFORE_LOADING, plan, is_long)
        if plan.came_with_media:
            plan.messages = await media.load(plan.messages, plan.fixes)
            is_long = is_long or _is_long(plan)  # a PDF has become its pages
        await _run(pipeline.AFTER_LOADING, plan, is_long)
        plan.text = text_size.upper_bound(plan)
        # Mapping coordinates rests on the prediction, so then it must be close enough to be checked.
        maps = model.profile.pixel_coordinates and any(visual.is_resized for visual in plan.visuals)
        if always_count or maps or not budget.fits_untouched(plan):
            plan.text = await _count(plan, ask)
        await _run(pipeline.AFTER_COUNTING, plan, is_long)
        if plan.came_with_media:
            plan.messages = await media.render(plan.messages, plan.fixes, model.is_clip)
        # An old image that had a good header but did not decode will load as a note next time round.
        if not parts_of(plan.messages, Unreadable):
            return _written(plan, request)


def _is_long(plan: Plan) -> bool:
    """Then it is planned in a thread, so that other clients' streams go on meanwhile."""
    parts = sum(1 + len(message.parts) for message in plan.messages)
    characters = sum(len(part.text) for part in parts_of(plan.messages, Text)) + text_size.bytes_beside_text(plan)
    return parts + characters // _CHARACTERS_PER_PART > _PLANNED_IN_PLACE


async def _run(stages: list[pipeline.Stage], plan: Plan, in_thread: bool) -> None:
    if in_thread:
        await asyncio.to_thread(pipeline.run, stages, plan)
    else:
        pipeline.run(stages, plan)


def _written(plan: Plan, request: Conversation) -> Prepared:
    dialect = plan.model.dialect
    body = dialect.write(plan.messages, _with_stream_fields(plan, plan.fields), plan.prompting, plan.fixes)
    if request.route is Route.EMBEDDINGS:
        return Prepared(plan, Route.EMBEDDINGS, body)
    if request.route is Route.RESPONSES:
        if dialect.has_responses and responses.can_carry(body) and not plan.rewrites_reply:
            plan.fixes = [fix for fix in plan.fixes if fix.code is not FixCode.LOOP_GUARD_ADDED]  # it has no such field
            return Prepared(plan, Route.RESPONSES, responses.written(body, request.native, plan.settings.defaults))
        if request.needs_own_route:
            message = "needs the engine's own Responses route, which cannot carry this request. Send it without."
            raise ProxyError(
                ErrorCode.UNSUPPORTED_FIELD, f"{request.needs_own_route} {message}", request.needs_own_route
            )
    for name in responses.lost_in_chat(request.native):
        plan.report(FixCode.FIELD_DROPPED, name, "the chat route has nothing like it")
    return Prepared(plan, Route.CHAT, body)


def _with_stream_fields(plan: Plan, fields: Json) -> Json:
    """What the reply filters need of the engine, beyond what the client asked for."""
    if not (plan.assembles or (fields.get("stream") and plan.coordinates)):
        return fields
    # With usage in the first chunk, the prediction is checked before any coordinate is mapped.
    early = {"continuous_usage_stats": True} if plan.coordinates and plan.model.dialect.streams_usage else {}
    return {**fields, "stream": True, "stream_options": {**plan.stream_options, "include_usage": True, **early}}


async def _count(plan: Plan, ask: Ask) -> TextSize:
    model, prompt = plan.model, await asyncio.to_thread(text_size.prompt, plan)

    async def encode(text: str) -> list[int] | None:
        if model.tokenizer:
            return await asyncio.to_thread(model.tokenizer.encode, text)
        return await model.dialect.encode(ask, text)

    total = model.template_surplus
    for start in range(0, len(prompt), _COUNTED_AT_ONCE):
        if plan.limits.context and total > plan.limits.context:
            return TextSize(total, Certainty.AT_LEAST)
        if (tokens := await encode(prompt[start : start + _COUNTED_AT_ONCE])) is None:
            return text_size.estimate(prompt)
        total += len(tokens)
    return TextSize(total, Certainty.COUNTED)
