"""The first half of a request's way: load media, plan, render, and write it in the engine's dialect."""

import asyncio
from dataclasses import dataclass
from functools import partial
from typing import Any

from proxy.core.concurrency import gather_or_cancel
from proxy.core.conversation import COUNTING, SCORING, Batch, Conversation, Json, Route, Text, Unreadable, parts_of
from proxy.core.fixes import Fix, FixCode
from proxy.discovery.limits import Limits
from proxy.discovery.model_info import ModelInfo
from proxy.engines import responses, wire
from proxy.engines.base import EngineQuery
from proxy.media.request import RequestMedia
from proxy.reply import stored
from proxy.reply.channel import ReplyRules
from proxy.sanitize import pipeline, text_size
from proxy.sanitize.plan import Certainty, Plan, TextSize
from proxy.sanitize.stages import budget, grounding, special_tokens
from proxy.settings.schema import Settings

_PLANNED_IN_PLACE, _CHARACTERS_PER_PART = 200, 200  # parts and messages, and how much text weighs as one
_COUNTED_AT_ONCE = 100_000  # characters


@dataclass(frozen=True)
class EngineCall:
    """One call to an engine."""

    plans: tuple[Plan, ...]  # one for each prompt in it
    route: Route  # the engine's, which need not be the client's
    body: Json

    @property
    def plan(self) -> Plan:
        """The only plan, or of a batch the one that is nearest to the limits."""
        if len(self.plans) == 1:
            return self.plans[0]
        return max(self.plans, key=lambda plan: plan.cost(plan.visuals) + plan.text.tokens)

    @property
    def fixes(self) -> list[Fix]:
        return [fix for plan in self.plans for fix in plan.fixes]


async def prepare(
    request: Conversation | Batch,
    model: ModelInfo,
    settings: Settings,
    limits: Limits,
    media: RequestMedia,
    query: EngineQuery,
    always_count: bool = False,
) -> EngineCall:
    if isinstance(request, Conversation):
        return _written(await _planned(request, model, settings, limits, media, query, always_count))
    plans = await gather_or_cancel(
        partial(_planned, item, model, settings, limits, media, query, always_count) for item in request.items
    )
    return EngineCall(tuple(plans), plans[0].route, request.join([_written(plan).body for plan in plans]))


async def _planned(
    request: Conversation,
    model: ModelInfo,
    settings: Settings,
    limits: Limits,
    media: RequestMedia,
    query: EngineQuery,
    always_count: bool,
) -> Plan:
    if not request.messages:
        plan = Plan.of(request, model, settings, limits)
        pipeline.run(pipeline.FOR_RAW_PROMPTS, plan)
        return plan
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
        maps = grounding.maps_pixels(model, settings) and any(visual.is_resized for visual in plan.visuals)
        reports_size = plan.features.early_usage and not model.dialect.capabilities.streams_usage
        if always_count or maps or reports_size or not budget.fits_untouched(plan):
            plan.text = await _count(plan, query)
        await _run(pipeline.AFTER_COUNTING, plan, is_long)
        if plan.came_with_media:
            plan.messages = await media.render(
                plan.messages, plan.fixes, model.is_clip, model.dialect.capabilities.image_formats
            )
        # An old image that had a good header but did not decode will load as a note next time round.
        if not parts_of(plan.messages, Unreadable):
            return plan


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


def _written(plan: Plan) -> EngineCall:
    """The plan in the engine's dialect, on the route that it is to take."""
    route, fields = plan.route, _with_stream_fields(plan, plan.fields)
    if not plan.messages:
        return EngineCall((plan,), route, fields)
    if route in SCORING or route is Route.COHERE_EMBED:  # These take parts, which need no dialect's form of a chat.
        return EngineCall((plan,), route, {"messages": list(map(wire.write, plan.messages))})
    dialect = plan.model.dialect
    if route is Route.RESPONSES and (body := _for_responses_route(plan, fields)):
        return EngineCall((plan,), route, body)
    body = dialect.write(plan.messages, fields, plan.prompting, plan.fixes)
    if route in COUNTING:
        return EngineCall((plan,), Route.TOKENIZE, {key: value for key, value in body.items() if key != "max_tokens"})
    if route is Route.RESPONSES:
        body = responses.for_chat_route(body, plan.native, plan.fixes)
    return EngineCall((plan,), Route.CHAT if route in (Route.MESSAGES, Route.RESPONSES) else route, body)


def _for_responses_route(plan: Plan, fields: Json) -> Json | None:
    """None if the engine's own route cannot carry the request, which then goes by way of the chat route."""
    dialect = plan.model.dialect
    if plan.prompting.injection or not dialect.takes_response(plan.messages, plan.native):
        return None
    # That route has no option against loops, and it reads a prefill as the client wrote it.
    fixes = [fix for fix in plan.fixes if fix.code not in (FixCode.LOOP_GUARD_ADDED, FixCode.FIELD_RENAMED)]
    if plan.visuals:
        chat = dialect.write(plan.messages, fields, plan.prompting, fixes)
    else:
        chat = fields | {"messages": list(map(wire.write, plan.messages))}
    if not responses.can_carry(chat):
        return None
    plan.fixes = fixes
    body = responses.written(chat, plan.native, plan.settings.defaults)
    for key in {"tools", "tool_choice"} & body.keys() if plan.escaped else ():
        body[key] = _with_inert(body[key], plan.escaped)
    if plan.assembles:
        body["stream"] = True
    return stored.with_rules(body, ReplyRules.of(plan))


def _with_inert(value: Any, tokens: set[str]) -> Any:
    """The route's own spelling of the tools gets what the stages did to their chat form."""
    if isinstance(value, dict):
        return {_with_inert(key, tokens): _with_inert(item, tokens) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_inert(item, tokens) for item in value]
    for token in sorted(tokens) if isinstance(value, str) else ():
        value = value.replace(token, special_tokens.escape(token))
    return value


def _with_stream_fields(plan: Plan, fields: Json) -> Json:
    """What the reply filters need of the engine, beyond what the client asked for."""
    if not (plan.assembles or (fields.get("stream") and plan.coordinates)):
        return fields
    # With usage in the first chunk, the prediction is checked before any coordinate is mapped.
    early = (
        {"continuous_usage_stats": True} if plan.coordinates and plan.model.dialect.capabilities.streams_usage else {}
    )
    return {**fields, "stream": True, "stream_options": {**plan.stream_options, "include_usage": True, **early}}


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
        if (tokens := await encode(prompt[start : start + _COUNTED_AT_ONCE])) is None:
            return text_size.estimate(prompt)
        total += len(tokens)
    return TextSize(total, Certainty.COUNTED)
