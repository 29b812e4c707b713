"""Sends a sanitized request to an engine, and filters the reply."""

import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, field
from functools import partial

from pydantic_core import to_json

from proxy.core.conversation import Json, Route
from proxy.core.inline_files import JsonSegments, to_json_segments
from proxy.core.memory import Reservation
from proxy.discovery.state import ModelState
from proxy.engines.failures import EngineError
from proxy.observe.record import MOST_LOGGED_SIZES, Record
from proxy.reply import assembly
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.plan import Plan
from proxy.sanitize.prediction import Prediction, image_tokens_saved
from proxy.upstreams import client, native, responses_relay
from proxy.upstreams.raw_request import RawRequest
from proxy.upstreams.relay import ReplyProcessor, checked_completion, run_filter
from proxy.upstreams.responses_relay import ResponsesProcessor
from proxy.upstreams.router import Pool
from proxy.upstreams.upstream import Upstream

_USAGE_WITHIN = 4096  # Engines write the usage within this many bytes of a reply's start or end.


@dataclass(frozen=True)
class RequestContext:
    """One client's request, apart from its content."""

    pool: Pool
    headers: Mapping[str, str]  # those for the engine
    reservation: Reservation
    scope: AsyncExitStack  # ends when the reply has been sent, or the client has left
    record: Record


@dataclass
class Reply:
    """What is to be sent to the client. It is a stream if it has a `rest`."""

    content: bytes  # all of it, or the opening of a stream
    rest: AsyncIterator[bytes] | None = None
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)  # the engine's
    route: Route | None = None  # whose format it is in; None if it was passed on unread
    prompt_tokens: int = 0  # as the proxy expects them to be

    async def pieces(self) -> AsyncIterator[bytes]:
        yield self.content
        if self.rest is not None:
            async for piece in self.rest:
                yield piece


def forward(
    context: RequestContext,
    upstream: Upstream,
    state: ModelState,
    call: EngineCall,
    on_delivered: Callable[[], None] | None = None,
) -> Awaitable[Reply]:
    """With `on_delivered`, none of the call's content is kept after that. A coroutine would keep it to the end."""
    plan, record = call.plan, context.record
    note_plan(record, call)
    prediction = Prediction.of(plan)
    record.predicted_tokens = prediction.exact if len(call.plans) == 1 else None
    relay: ReplyProcessor | ResponsesProcessor | None = None
    if call.route in (Route.CHAT, Route.COMPLETIONS):
        relay = ReplyProcessor(plan, prediction, state, record)
    elif call.route is Route.RESPONSES:
        relay = ResponsesProcessor(record, plan.model.profile.coordinate_forms, plan.reply_rules, prediction.likely)
    own = state.model.dialect.native_call(call.route, call.body)
    body = to_json_segments((own or call).body)
    opening = _open(context, upstream, own.path if own else call.route, body, "POST", on_delivered)
    if own:
        opening = native.translated(opening, own.translator)
    return _filtered_reply(context, opening, call.without_content() if on_delivered else call, relay, prediction)


def pass_on(
    context: RequestContext, upstream: Upstream, request: RawRequest, on_delivered: Callable[[], None] | None
) -> Awaitable[Reply]:
    """Unchecked, both ways."""
    opening = _open(context, upstream, request.target, [request.body], request.method, on_delivered)
    return _unread_reply(context, opening)


async def fetch_stored(
    context: RequestContext, upstream: Upstream, state: ModelState, method: str, path: str, after: int
) -> Reply:
    """A response that the engine has stored, or its events with a number above `after`."""
    response = await _open(context, upstream, path, [], method)
    context.scope.callback(response.close)
    if response.status != 200:
        raise state.model.dialect.error_from(response.status, client.parsed(await response.read()))
    relay = ResponsesProcessor(context.record, state.model.profile.coordinate_forms)
    if response.is_stream:
        return Reply(b"", relay.stream(response.chunks(), after), headers=response.headers, route=Route.RESPONSES)
    return Reply(await run_filter(relay.whole, await response.read()), headers=response.headers, route=Route.RESPONSES)


def note_plan(record: Record, call: EngineCall) -> None:
    record.fixes = sorted({fix.code for fix in call.fixes})
    visuals = [visual for plan in call.plans for visual in plan.visuals]
    record.images, record.image_tokens_saved = len(visuals), sum(map(image_tokens_saved, call.plans))
    record.resized = [f"{visual.path}={visual.unscaled}->{visual.size}" for visual in visuals if visual.is_resized]
    record.image_sizes = [f"{visual.unscaled}->{visual.size}" for visual in visuals[-MOST_LOGGED_SIZES:]]


async def _unread_reply(context: RequestContext, opening: Awaitable[client.Response]) -> Reply:
    response = await opening
    context.scope.callback(response.close)
    if response.is_stream:
        return Reply(b"", response.chunks(), response.status, response.headers)
    content = await response.read()
    context.record.note_usage(_usage_in(content))
    return Reply(content, None, response.status, response.headers)


async def _filtered_reply(
    context: RequestContext,
    opening: Awaitable[client.Response],
    call: EngineCall,
    relay: ReplyProcessor | ResponsesProcessor | None,
    prediction: Prediction,
) -> Reply:
    plan, record = call.plans[0], context.record
    are_mapped = not plan.limits.counts_disagree
    _note_reply(record, call, are_mapped, is_filtered=False)  # A slow stream's headers cannot wait.

    async with AsyncExitStack() as attempt:
        response = await opening
        attempt.callback(response.close)
        if response.status != 200:
            raise await _error_in(response, plan)
        reply = Reply(b"", headers=response.headers, route=call.route, prompt_tokens=prediction.likely)
        if relay and response.is_stream:
            stream: AsyncGenerator[bytes, None] = relay.stream(response.chunks())
            await attempt.enter_async_context(aclosing(stream))
            if plan.assembles:
                assemble = assembly.assembled if isinstance(relay, ReplyProcessor) else responses_relay.assembled
                reply.content = to_json(await assemble(stream))
            else:
                # Older engines report an overflow as the first event, so the client's status waits for that.
                reply.content, reply.rest = await anext(stream), stream
                record.first_token = time.perf_counter()
                context.scope.push_async_exit(attempt.pop_all())
        elif relay:
            reply.content = await run_filter(relay.whole, await response.read())
        elif call.route is Route.CHAT_BATCH:
            reply.content = await run_filter(partial(_filtered_batch, call, record), await response.read())
        else:
            reply.content = await response.read()
            record.note_usage(_usage_in(reply.content))

    if isinstance(relay, ReplyProcessor):
        are_mapped = relay.filter.scale is not None
    _note_reply(record, call, are_mapped, is_filtered=reply.rest is None and not plan.native.get("background"))
    return reply


def _usage_in(content: bytes) -> object:
    """Finds the `usage` of a reply without parsing the rest, which can be megabytes of embeddings."""
    for piece in (content[-_USAGE_WITHIN:], content[:_USAGE_WITHIN]):
        _, key, rest = piece.rpartition(b'"usage":')
        if key:
            with suppress(ValueError):
                return json.JSONDecoder().raw_decode(rest.decode(errors="ignore").lstrip())[0]
    return None


async def _error_in(response: client.Response, plan: Plan) -> EngineError:
    error = plan.model.dialect.error_from(response.status, client.parsed(await response.read()))
    error.retry_after = response.headers.get("retry-after")
    # A stream has its status before its first token. A plain call can get either of these after any amount of work.
    error.generated_nothing |= plan.engine_streams and response.status in (500, 503)
    return error


def _note_reply(record: Record, call: EngineCall, are_mapped: bool, is_filtered: bool) -> None:
    record.fixes = sorted({fix.code for fix in call.fixes} | call.reply_codes(are_mapped, is_filtered))
    if reply_fix := call.reply_fix(are_mapped):
        record.coordinates = f"{reply_fix.path}={reply_fix.detail}" if are_mapped else ""


def _filtered_batch(call: EngineCall, record: Record, content: bytes) -> bytes:
    """Each choice answers the conversation of its index, and is filtered by that one's plan."""
    reply: Json = checked_completion(content)
    record.note_usage(reply.get("usage"))
    for choice in reply.get("choices") or ():
        filtered = call.reply_filter(choice["index"])
        filtered.apply({"choices": [choice]}, whole=True)
        if filtered.looped:
            record.cut = "loop"
    return to_json(reply)


def _open(
    context: RequestContext,
    upstream: Upstream,
    path: str,
    body: JsonSegments,
    method: str,
    on_delivered: Callable[[], None] | None = None,
) -> Awaitable[client.Response]:
    """Not a coroutine, which would hold on to the body until the engine answers."""
    context.record.forwarded = context.record.forwarded or time.perf_counter()
    timeout = context.pool.settings.engine_timeout
    return upstream.client.open(path, context.headers, body, timeout, method, on_delivered)
