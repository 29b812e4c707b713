"""The loop that every sanitized request goes through: pick a replica, sanitize, send, check."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from proxy.core.conversation import Batch, Conversation, Json, Route
from proxy.core.errors import ProxyError
from proxy.core.inline_files import to_json_segments
from proxy.engines.failures import EngineError
from proxy.engines.native import ReplyTranslator
from proxy.exchange import affinity, native, relay, stored_responses
from proxy.exchange.attempts import Attempts
from proxy.exchange.body import Request
from proxy.exchange.context import Reply, RequestContext
from proxy.exchange.retry import Verdict
from proxy.reply import stored
from proxy.sanitize import remedies
from proxy.sanitize.engine_call import CallSummary, EngineCall
from proxy.sanitize.sanitizer import Sanitizer
from proxy.sanitize.split import Split
from proxy.settings.schema import StageName
from proxy.upstreams.client import Upload
from proxy.upstreams.shared_context import share_of
from proxy.upstreams.upstream import Upstream

_WARMER_BY, _HIGHEST_TEMPERATURE = 0.2, 2.0


@dataclass(frozen=True)
class _Outgoing:
    """A call that is ready to be sent. Only its upload has any of the request's content."""

    path: str
    upload: Upload
    translator: ReplyTranslator | None
    call: CallSummary
    sanitizer: Sanitizer


class Exchange:
    """One request, from its first attempt to its last."""

    def __init__(self, context: RequestContext, request: Request, is_page: bool = False) -> None:
        self._context, self._request, self._is_page = context, request, is_page
        # The pages of a document have one opening, and must not all go to one replica.
        has_choice = len(context.pool.replicas) > 1 and not is_page
        self.attempts = Attempts(context, affinity.key_of(request.parsed) if has_choice and request.parsed else None)
        self._refused: _Outgoing | None = None

    async def run(self) -> Reply | Split:
        """Returns the engine's reply, checked and filtered, or else the pages that the request is to be split into."""
        attempts = self.attempts
        while True:
            if attempts.current.pause:
                await asyncio.sleep(attempts.current.pause)
            replica, outgoing = attempts.begin(), None
            try:
                prepared = await self._sanitize(replica)
                if isinstance(prepared, Split):
                    attempts.end()
                    return prepared
                outgoing = prepared
                if outgoing.call.is_squeezed and self.try_again(Verdict.SQUEEZED):
                    continue
                reply = await self._send_and_check(outgoing)
            except ProxyError as error:
                if not self._try_again_after(error, outgoing):
                    raise
            else:
                attempts.succeeded(is_still_open=reply.rest is not None)
                return reply

    def try_again(self, verdict: Verdict) -> bool:
        """Says that the outcome is not good enough. If this returns True, `run` makes another attempt."""
        return self.attempts.try_again(verdict, is_page=self._is_page)

    async def dry_run(self, without: Sequence[StageName] = ()) -> EngineCall | Split:
        """Does all that `run` would do before it sends."""
        while True:
            with self.attempts.next() as replica:
                sanitizer = await self._sanitizer(replica)
                media = self._request.media(self._context)
                return await sanitizer.dry_run(await self._read(replica, sanitizer), media, without)

    async def engine_counts_prompts(self) -> bool:
        while True:
            with self.attempts.next() as replica:
                return (await self._sanitizer(replica)).state.model.dialect.capabilities.counts_prompts

    async def _sanitize(self, replica: Upstream) -> _Outgoing | Split:
        sanitizer = await self._sanitizer(replica)
        request = await self._read(replica, sanitizer)
        call = await sanitizer.sanitize(request, self._request.media(self._context), self.attempts.current.limits)
        if isinstance(call, Split):
            return call
        body = call.body
        if call.route is Route.RESPONSES:
            body = stored.with_note(body, call.plan.reply_rules, call.plan.coordinates, self._context.owner)
        own = sanitizer.state.model.dialect.native_call(call.route, body)
        upload = Upload(to_json_segments(own.body if own else body), share_of(call))
        return _Outgoing(own.path if own else call.route, upload, own and own.translator, call.summary(), sanitizer)

    async def _send_and_check(self, outgoing: _Outgoing) -> Reply:
        attempts, record, call = self.attempts, self._context.record, outgoing.call
        relay.note_call(record, call)
        if self._is_refused_already(outgoing):
            refusal = attempts.history[-1].cause
            assert isinstance(refusal, ProxyError)
            raise refusal
        self._request.set_aside_after(outgoing.upload)
        response = await attempts.send("POST", outgoing.path, outgoing.upload)
        if outgoing.translator and response.status == 200:
            response = native.Translated(response, outgoing.translator)
        return await relay.checked(response, call, outgoing.sanitizer.state, record, self._is_page)

    def _is_refused_already(self, outgoing: _Outgoing) -> bool:
        """Whether the attempt was given other limits after a refusal, and those have changed nothing."""
        refused, limits = self._refused, self.attempts.current.limits
        if not (refused and limits) or limits == refused.call.limits:
            return False
        return (refused.upload.length, refused.call.fixes) == (outgoing.upload.length, outgoing.call.fixes)

    def _try_again_after(self, error: ProxyError, outgoing: _Outgoing | None) -> bool:
        stricter = fallback = None
        if outgoing and isinstance(error, EngineError):
            self._refused, call, sanitizer = outgoing, outgoing.call, outgoing.sanitizer
            remedies.learn(sanitizer.state, call, error)
            stricter = remedies.stricter_limits(call, error, sanitizer.state.limits(sanitizer.settings))
            fallback = remedies.fallback_limits(call, error, sanitizer.settings, sanitizer.state.model.dialect)
        return self.attempts.try_again(error, stricter, fallback, self._is_page)

    async def _sanitizer(self, replica: Upstream) -> Sanitizer:
        context = self._context
        state = await replica.model_state(self._request.model, context.headers)
        context.record.model = context.pool.name or state.model.name
        return Sanitizer(context.pool.settings, state, replica.query_for(state.model.name, context.headers))

    async def _read(self, replica: Upstream, sanitizer: Sanitizer) -> Conversation | Batch:
        """Returns the request as this attempt needs it, under the name by which the replica knows the model."""
        request = await self._request.read()
        changes: Json = {"model": replica.engine_name} if self._context.pool.name else {}
        if isinstance(request, Batch):
            if not changes:
                return request
            return replace(request, items=tuple(replace(it, fields={**it.fields, **changes}) for it in request.items))
        if self._context.owner and request.native.get("request_id"):
            await stored_responses.require_free(request.native["request_id"], sanitizer.query, self._context.owner)
        if request.native.get("previous_response_id"):
            request = await stored_responses.continuing(request, sanitizer.query, self._context.owner)
        if self.attempts.current.is_warmer:
            given = request.fields.get("temperature")
            usual = (sanitizer.state.model.defaults | sanitizer.settings.defaults).get("temperature") or 0
            warmer = (given if isinstance(given, int | float) else usual) + _WARMER_BY
            changes["temperature"] = round(min(warmer, _HIGHEST_TEMPERATURE), 3)
        return replace(request, fields={**request.fields, **changes}) if changes else request
