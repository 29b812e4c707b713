"""The requests that are not sanitized: those that are passed on unread, and those for a stored response."""

from dataclasses import replace

from proxy.core.conversation import Route
from proxy.core.fixes import FixCode
from proxy.core.request_options import FIELD
from proxy.exchange import relay, stored_responses
from proxy.exchange.attempts import Attempts
from proxy.exchange.body import Body
from proxy.exchange.context import Reply, RequestContext
from proxy.exchange.coordinates import Mapping
from proxy.exchange.raw_request import RawRequest
from proxy.exchange.responses_relay import ResponsesProcessor, events_after
from proxy.upstreams.client import Upload, parsed
from proxy.upstreams.upstream import Upstream


async def pass_on(context: RequestContext, head: RawRequest, body: Body) -> Reply:
    """Sends the request as it came, but for an alias and the proxy's own field, which the engine would not know."""
    attempts = Attempts(context)
    while True:
        with attempts.next() as replica:
            target, upload = await _for_replica(context, replica, head, body)
            body.set_aside_after(upload)
            response = await attempts.send(head.method, target, upload)
            if response.status < 400:
                attempts.succeeded(is_still_open=True)
            elif response.status >= 500 and context.pool.settings.observe_only:  # Nothing else shows a sick replica.
                attempts.blame(attempts.current)
            if response.is_stream:
                return Reply(b"", response.chunks(), response.status, response.headers)
            content = await response.read()
            context.record.note_usage(relay.usage_in(content))
            return Reply(content, None, response.status, response.headers)


async def _for_replica(context: RequestContext, replica: Upstream, head: RawRequest, body: Body) -> tuple[str, Upload]:
    request = await head.with_body(*await body.as_it_came())
    if stripped := request.without_field(FIELD):
        request = stripped
        context.record.fixes.add(FixCode.FIELD_DROPPED)
    if context.pool.name and request.model is not None:
        await replica.model_state(None, context.headers)
        request = request.for_model(replica.engine_name or context.pool.name)
    return request.target, Upload([request.body])


async def fetch_stored(context: RequestContext, response_id: str, method: str, path: str, after: int) -> Reply:
    """Returns a response that a replica has stored, or its events with a number above `after`."""
    attempts = Attempts(context)
    while True:
        with attempts.next() as replica:
            model = (await replica.model_state(None, context.headers)).model
            query = replica.query_for(model.name, context.headers)
            note = await stored_responses.note_of(response_id, query, context.owner)
            response = await attempts.send(method, path, Upload([]))
            if response.status != 200:
                raise model.dialect.error_from(response.status, parsed(await response.read()))
            break
    processor = ResponsesProcessor(context.record, note.reply_rules, is_stored=True)
    reply = Reply(b"", headers=response.headers, route=Route.RESPONSES)
    if response.is_stream:
        reply.rest = processor.stream(response.chunks())
    else:
        reply.content = await relay.run_filter(processor.whole, await response.read())
    if rules := note.coordinate_rules(model.profile.coordinate_forms):
        reply = await Mapping(context, rules).apply(reply)
    return replace(reply, content=b"", rest=events_after(reply.pieces(), after)) if reply.rest else reply
