"""The one way into the pipeline. The server, `explain`, `doctor` and the Python library all come through here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from proxy.core.concurrency import gather_or_cancel
from proxy.core.conversation import Batch, Conversation, Unreadable, Visual, parts_of
from proxy.core.errors import ErrorCode, ProxyError
from proxy.discovery.limits import Limits
from proxy.discovery.state import ModelState
from proxy.engines.base import EngineQuery
from proxy.engines.failures import EngineError
from proxy.media.request import RequestMedia
from proxy.reply import stored
from proxy.sanitize import pipeline, stage, text_size
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.plan import Plan
from proxy.sanitize.prediction import Prediction, with_measured_cost
from proxy.sanitize.resources import Resources
from proxy.sanitize.stages import grounding, pages
from proxy.settings.schema import SanitizerSettings, StageName


@dataclass(frozen=True)
class Sanitizer:
    """Turns requests for one model into calls to its engine. It sends none of them, and only asks through `query`."""

    settings: SanitizerSettings
    state: ModelState
    query: EngineQuery

    async def sanitize(
        self, request: Conversation | Batch, media: RequestMedia, limits: Limits | None = None
    ) -> EngineCall:
        """Raises a `ProxyError` if the request is refused. A second try passes the same `media` and new `limits`.

        For a request that is to get one call per page, that error is `NeedsSplitting`.
        """
        if isinstance(request, Conversation) and grounding.maps_pixels(self.state.model, self.settings):
            request = replace(request, stored_scale=await stored.previous_scale(request.native, self.query))
        resources = Resources(media, self.query, self.state.learner)
        call = await self._call(request, resources, limits or self.state.limits(self.settings))
        # Where coordinates are to be mapped, the engine is asked whether the images cost what is predicted.
        for plan in call.plans:
            measured = await with_measured_cost(plan, self.state, self.query)
            if measured.counts_disagree != plan.limits.counts_disagree:  # The history was mapped on a wrong belief.
                return await self._call(request, resources, measured)
            plan.limits = measured
        return call

    async def dry_run(
        self, request: Conversation | Batch, media: RequestMedia, without: Iterable[StageName] = ()
    ) -> EngineCall:
        """For a call that will not be sent. The text is always counted, and the engine answers nothing but probes."""
        settings = self.settings.model_copy(update={"disable": [*self.settings.disable, *without]})
        resources = Resources(media, self.query, self.state.learner, is_dry_run=True)
        return await replace(self, settings=settings)._call(request, resources, self.state.limits(settings))

    def limits_after(self, call: EngineCall, error: EngineError) -> Limits | None:
        """The limits for a second try at a call that the engine refused, or None if nothing can be learned from it.

        A limit that the call really exceeded is remembered for later requests.
        """
        prediction, reported = Prediction.of(call.plan), error.reported
        if reported is None:  # Older engines give no numbers, but a video that was sent as it came can be shrunk.
            has_overflowed = error.code is ErrorCode.CONTEXT_LENGTH_EXCEEDED
            return replace(call.plan.limits, clips_overflow=True) if has_overflowed and prediction.clips else None
        if prediction.exceeds(reported):
            self.state.learned.learn(reported)
        elif reported.used:
            prediction.compare(self.state, reported.used)
        limits = replace(self.state.limits(self.settings), fallbacks=call.plan.limits.fallbacks)
        return prediction.corrected(limits, reported)

    @property
    def limits_for_one_try(self) -> Limits:
        """For a caller that cannot try again. Videos are then fitted by their estimated cost from the start."""
        return replace(self.state.limits(self.settings), clips_overflow=True)

    async def _call(self, request: Conversation | Batch, resources: Resources, limits: Limits) -> EngineCall:
        if isinstance(request, Conversation):
            plan = await self._finished_plan(request, resources, limits)
            return EngineCall((plan,), plan.engine_route, plan.body)
        plans = await gather_or_cancel(partial(self._finished_plan, item, resources, limits) for item in request.items)
        return EngineCall(tuple(plans), plans[0].route, request.join([plan.body for plan in plans]))

    async def _finished_plan(self, request: Conversation, resources: Resources, limits: Limits) -> Plan:
        if parts_of(request.messages, Visual) and not self.settings.observe_only:
            # Where no profile's cost holds, a dry run has nothing true to say until the engine has been probed.
            has_own_sizes = not self.state.model.dialect.capabilities.uses_models_processor
            await self.state.learner.catch_up(self.settings, self.query, has_own_sizes or not resources.is_dry_run)
        while True:
            plan = Plan.of(request, self.state.model, self.settings, limits)
            plan.is_long = text_size.is_long(plan)
            if not plan.is_raw_prompt:
                await stage.run(pipeline.PREPARE, plan, resources)
                await stage.run(pipeline.LOAD, plan, resources)
                try:
                    await stage.run(pipeline.PLAN, plan, resources)
                except ProxyError as error:
                    raise pages.with_advice(error, plan) from None
                await stage.run(pipeline.RENDER, plan, resources)
            else:
                await stage.run(pipeline.RAW_PROMPT, plan, resources)
            # An old image may have a good header and yet not decode. It will load as a note the next time round.
            if not parts_of(plan.messages, Unreadable):
                await stage.run(pipeline.WRITE, plan, resources)
                return plan
