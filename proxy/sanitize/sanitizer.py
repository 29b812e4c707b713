"""The one way into the pipeline. The server, `explain`, `doctor` and the Python library all come through here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from proxy.core.concurrency import gather_or_cancel
from proxy.core.conversation import Batch, Conversation, Visual, parts_of
from proxy.core.errors import ProxyError
from proxy.discovery.limits import Limits
from proxy.discovery.state import ModelState
from proxy.engines.base import EngineQuery
from proxy.media.request import RequestMedia
from proxy.sanitize import pipeline, stage, text_size
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources
from proxy.sanitize.split import Split
from proxy.sanitize.stages import document_pages
from proxy.settings.schema import SanitizerSettings, StageName

_PROMPTS_AT_ONCE = 32  # A batch is planned in waves, and other requests have their turn in between.


@dataclass(frozen=True)
class Sanitizer:
    """Turns requests for one model into calls to its engine. It sends none of them, and only asks through `query`."""

    settings: SanitizerSettings
    state: ModelState
    query: EngineQuery

    async def sanitize(
        self, request: Conversation | Batch, media: RequestMedia, limits: Limits | None = None
    ) -> EngineCall | Split:
        """Raises a `ProxyError` if the request is refused. A further attempt may pass other `limits`."""
        resources = Resources(media, self.query, self.state.costs)
        return await self._call(request, resources, limits or self.state.limits(self.settings))

    async def dry_run(
        self, request: Conversation | Batch, media: RequestMedia, without: Iterable[StageName] = ()
    ) -> EngineCall | Split:
        """For a call that will not be sent. The text is always counted, and the engine answers nothing but probes."""
        settings = self.settings.model_copy(update={"disable": [*self.settings.disable, *without]})
        resources = Resources(media, self.query, self.state.costs, is_dry_run=True)
        return await replace(self, settings=settings)._call(request, resources, self.state.limits(settings))

    @property
    def limits_for_one_try(self) -> Limits:
        """For a caller that cannot try again. Videos are then fitted by their estimated cost from the start."""
        return replace(self.state.limits(self.settings), prices_clips=True, is_relayed=False)

    async def _call(self, request: Conversation | Batch, resources: Resources, limits: Limits) -> EngineCall | Split:
        if isinstance(request, Conversation):
            plan = await self._plan(request, resources, limits)
            return plan.split or EngineCall((plan,), plan.engine_route, plan.body)
        plans: list[Plan] = []
        for start in range(0, len(request.items), _PROMPTS_AT_ONCE):
            wave = request.items[start : start + _PROMPTS_AT_ONCE]
            plans += await gather_or_cancel(partial(self._plan, item, resources, limits) for item in wave)
        return EngineCall(tuple(plans), plans[0].route, request.join([plan.body for plan in plans]))

    async def _plan(self, request: Conversation, resources: Resources, limits: Limits) -> Plan:
        if parts_of(request.messages, Visual) and not self.settings.observe_only:
            # Where no profile's cost holds, a dry run has nothing true to say until the engine has been probed.
            has_own_sizes = not self.state.model.dialect.capabilities.uses_models_processor
            may_probe = has_own_sizes or not resources.is_dry_run
            await self.state.costs.wait_for_geometry(self.settings, self.query, may_probe)
        plan = Plan.of(request, self.state.model, self.settings, limits)
        plan.is_long = text_size.is_long(plan)
        if plan.is_raw_prompt:
            await stage.run(pipeline.RAW_PROMPT, plan, resources)
        else:
            await stage.run(pipeline.PREPARE, plan, resources)
            if plan.split:
                return plan
            await stage.run(pipeline.LOAD, plan, resources)
            try:
                await stage.run(pipeline.PLAN, plan, resources)
            except ProxyError as error:
                raise document_pages.with_advice(error, plan) from None
            await stage.run(pipeline.RENDER, plan, resources)
        await stage.run(pipeline.WRITE, plan, resources)
        return plan
