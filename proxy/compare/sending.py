"""Sends a request both ways, one call at a time, so that the two are never in one batch of the engine's."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

from proxy.capture import answers
from proxy.capture.files import StoredRequest, json_bytes
from proxy.capture.redaction import has_redacted_media
from proxy.compare.hazards import hazard_of
from proxy.compare.results import Comparison, Outcome
from proxy.core.conversation import GENERATING, Json, Route
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.json_values import without
from proxy.core.memory import MIB
from proxy.core.request_options import FIELD
from proxy.exchange.body import Body
from proxy.exchange.context import RequestContext
from proxy.exchange.extraction import Received
from proxy.exchange.service import Service
from proxy.formats import FORMATS
from proxy.observe.record import Record
from proxy.observe.summary import summary_of
from proxy.server import handlers
from proxy.upstreams.client import Upload
from proxy.upstreams.router import Pool
from proxy.upstreams.upstream import Upstream

MOST_REPLY_BYTES = 32 * MIB
_HEALTH_SECONDS = 30
# Engines refuse several greedy answers, a background response cannot be waited for, and an id can be used only once.
_LEFT_OUT = ("n", "best_of", "background", "request_id")
# Each format has its own field and words for how an answer ended. Quotes inside a model's text are escaped.
_ENDING_FIELDS = {Route.MESSAGES: "stop_reason", Route.RESPONSES: "status"}
_AS_FINISH_REASON = {
    **dict.fromkeys(("end_turn", "stop_sequence", "completed"), "stop"),
    **dict.fromkeys(("max_tokens", "incomplete"), "length"),
    "tool_use": "tool_calls",
}


class Skipped(Exception):
    """The request cannot be compared. The message says why."""


@dataclass
class Comparer:
    """Compares requests on the engines of one configuration."""

    service: Service
    model: str | None  # It takes the place of each request's own.
    seconds: float  # Each call is abandoned after this long.
    is_unguarded: bool
    has_engine_stopped: bool = False

    async def compare(self, name: str, stored: StoredRequest) -> Comparison:
        """Raises a `ProxyError` if the engine cannot be asked what it serves."""
        comparison = Comparison(name, stored.capture.record.get("request_id") if stored.capture else None)
        try:
            await self._fill(comparison, stored)
        except Skipped as reason:
            comparison.notes.append(str(reason))
        return comparison

    async def _fill(self, comparison: Comparison, stored: StoredRequest) -> None:
        if self.has_engine_stopped:
            raise Skipped("The engine had stopped.")
        request = _greedy(stored)
        pool, request["model"] = await self._engine_for(self.model or request.get("model"), comparison)
        [replica] = pool.replicas
        model = (await replica.model_state(request["model"], {})).model

        # The proxy goes first, since its call shows whether the direct one is safe.
        record, body = Record.begin(stored.route, None), json_bytes(request)
        comparison.proxied = await self._through_proxy(pool, stored.route, body, record)
        comparison.fixes, comparison.verdicts = sorted(record.fixes), summary_of(record).get("verdicts", {})
        comparison.is_doubted = bool(record.cut) or record.has_bad_page
        await self._require_engine(replica, comparison.proxied, "the call through the proxy")
        if not self.is_unguarded and (hazard := hazard_of(request, body, record, model, pool.settings)):
            raise Skipped(f"It was not sent directly, because {hazard}. --unguarded sends it.")

        plain = without(request, FIELD) | {"model": replica.engine_name or request["model"]}
        comparison.direct = await self._directly(replica, stored.route, json_bytes(plain))
        await self._require_engine(replica, comparison.direct, "the direct call")

    async def _engine_for(self, name: object, comparison: Comparison) -> tuple[Pool, str]:
        """Returns a pool of one replica, with the proxy's changes turned on, and the name to ask it for."""
        try:
            pool = self.service.router.pool_for(name)
        except ProxyError as error:
            raise Skipped(f"{error.message} Set --model.") from None
        settings = pool.settings.model_copy(update={"observe_only": False})
        pool = replace(pool, settings=settings, replicas=pool.replicas[:1])
        if pool.name:
            return pool, pool.name
        listed = [card["id"] for card in await pool.replicas[0].list_cards({})]
        if name in listed:
            return pool, str(name)
        if self.model or len(listed) > 1:
            raise Skipped(f"The engine does not list {name}. Give --model one of these: {', '.join(listed)}.")
        if name:
            comparison.notes.append(f"It names {name}, and was sent to {listed[0]}.")
        return pool, listed[0]

    async def _through_proxy(self, pool: Pool, route: Route, content: bytes, record: Record) -> Outcome:
        service, settings, wire = self.service, pool.settings, FORMATS[route]
        async with self._bounded(route) as (outcome, reply), AsyncExitStack() as scope:
            reservation = scope.enter_context(service.limiter.reserve())
            body = Body(wire, settings, reservation, service.spool)
            scope.callback(body.close)
            try:
                await body.take(Received.of([content]))
                await body.read()
                context = RequestContext(pool, service.media, {}, reservation, scope, record)
                answer = await handlers.answer_in_format(context, body, wire)
                outcome.status = answer.status
                await _gather(answer.pieces(), reply)
            except ProxyError as error:
                record.error, outcome.status = error.code, outcome.status or error.status
                raise
        if outcome.error:  # Whatever the cause, it is then not known that the request's media passed.
            record.error = record.error or ErrorCode.ENGINE_TIMEOUT
        return outcome

    async def _directly(self, replica: Upstream, route: Route, content: bytes) -> Outcome:
        async with self._bounded(route) as (outcome, reply):
            response = await replica.client.open("POST", route, {}, Upload([content]), 2 * self.seconds, True)
            try:
                outcome.status = response.status
                await _gather(response.chunks(), reply)
            finally:
                response.close()  # This is the engines' signal to stop generating.
        return outcome

    @asynccontextmanager
    async def _bounded(self, route: Route) -> AsyncIterator[tuple[Outcome, bytearray]]:
        """Limits a call's time, and then fills in its outcome from its error and from as much of its reply as came."""
        outcome, content, began = Outcome(), bytearray(), time.monotonic()
        try:
            async with asyncio.timeout(self.seconds):
                yield outcome, content
        except TimeoutError:
            outcome.error = f"It had not ended after {self.seconds:g} s (--timeout)."
        except ProxyError as error:
            outcome.error = error.message
        outcome.seconds = round(time.monotonic() - began, 2)
        reply = content.decode(errors="replace")
        outcome.error = outcome.error or answers.error_in(reply)
        if outcome.status != 200:
            outcome.error = outcome.error or answers.answer_in(reply) or "The engine gave no reason."
            return
        outcome.text = answers.answer_in(reply).removesuffix(outcome.error)
        reasons = re.findall(rf'"{_ENDING_FIELDS.get(route, "finish_reason")}": ?"(\w+)"', reply)
        reasons = [_AS_FINISH_REASON.get(reason, reason) for reason in reasons]
        outcome.finish_reason = "length" if "length" in reasons else next(reversed(reasons), None)

    async def _require_engine(self, replica: Upstream, outcome: Outcome, call: str) -> None:
        """Once the engine has died, every further call would fail for no fault of its own."""
        if not outcome.error:
            return
        try:
            status, _ = await replica.client.query("/health", {}, None, _HEALTH_SECONDS)
        except ProxyError:
            status = 503
        if status >= 500:
            self.has_engine_stopped = True
            raise Skipped(f"The engine stopped answering after {call}.")


def _greedy(stored: StoredRequest) -> Json:
    """Its limit on tokens stays as it is, since another limit could make or hide a failure."""
    if stored.route not in GENERATING:
        raise Skipped(f"{stored.route} gives no text to compare.")
    if stored.capture and has_redacted_media(stored.body.decode()):
        raise Skipped("A media URL has lost its credentials in the capture.")
    try:
        request = json.loads(stored.body)
    except (ValueError, RecursionError) as error:
        raise Skipped(f"It is not JSON: {error}.") from None
    needed = {Route.RESPONSES: "input", Route.COMPLETIONS: "prompt"}.get(stored.route, "messages")
    if not (isinstance(request, dict) and needed in request):
        raise Skipped(f"It has no `{needed}`, so it is no request for {stored.route}. For another route, set --route.")
    not_stored = {"store": False} if stored.route is Route.RESPONSES else {}
    return without(request, *_LEFT_OUT) | not_stored | {"temperature": 0}


async def _gather(pieces: AsyncIterator[bytes], reply: bytearray) -> None:
    async for piece in pieces:
        reply += piece
        if len(reply) > MOST_REPLY_BYTES:
            raise ProxyError(ErrorCode.ENGINE_ERROR, f"It had not ended after {MOST_REPLY_BYTES // MIB} MiB.")
