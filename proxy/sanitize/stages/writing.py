"""Writes a finished plan in the engine's dialect, for the route that it is to take."""

from proxy.core.conversation import COUNTING, SCORING, Json, Route
from proxy.core.fixes import FixCode
from proxy.core.json_values import without
from proxy.engines import responses, wire
from proxy.sanitize.plan import Plan


def write(plan: Plan) -> None:
    plan.engine_route, plan.body = _written(plan)


def _written(plan: Plan) -> tuple[Route, Json]:
    route, fields = plan.route, _with_stream_fields(plan, plan.fields)
    engine = plan.model.dialect.capabilities
    if plan.is_raw_prompt:
        return route, fields
    if route in SCORING or route is Route.COHERE_EMBED:  # These take parts, which need no dialect's form of a chat.
        return route, {"messages": list(map(wire.write, plan.messages)), "as_list": engine.reranks_lists}
    # The answers for the pages of a request that is split are joined in the chat route's format.
    if route is Route.RESPONSES and not any(visual.is_split_page for visual in plan.visuals):
        body = _for_responses_route(plan, fields)
        if body:
            return route, body
    body = plan.model.dialect.write(plan.messages, fields, plan.prompting, plan.fixes)
    if route is Route.EMBEDDINGS and engine.embeds_items:
        if plan.messages[0].path.startswith("messages"):
            plan.report(FixCode.FIELD_RENAMED, "messages", "sent as input")
        return route, wire.with_item(body)
    if route in COUNTING:
        return Route.TOKENIZE, without(body, "max_tokens")
    if route is Route.RESPONSES:
        return Route.CHAT, responses.for_chat_route(body, plan.native, plan.fixes)
    return Route.CHAT if route is Route.MESSAGES else route, body


def _for_responses_route(plan: Plan, fields: Json) -> Json | None:
    """Returns None if the engine's Responses route cannot carry the request, which then goes by the chat route."""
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
    body = responses.written(chat, plan.native, plan.model.defaults | plan.settings.defaults)
    if plan.assembles:
        body["stream"] = True
    return body


def _with_stream_fields(plan: Plan, fields: Json) -> Json:
    """Adds the streaming options that the reply filters need, beyond those that the client asked for."""
    needs_count = plan.coordinates and plan.coordinates.is_sizing_known is None
    if not (plan.assembles or (fields.get("stream") and needs_count)):
        return fields
    return {**fields, "stream": True, "stream_options": {**plan.stream_options, "include_usage": True}}
