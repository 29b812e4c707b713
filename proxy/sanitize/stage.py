"""What a stage is, and how a list of them is run."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from proxy.core.conversation import Route
from proxy.core.fixes import FixCode
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources
from proxy.settings.schema import StageName

Function = TypeVar("Function")


@dataclass(frozen=True)
class _Entry(Generic[Function]):
    function: Function
    reports: Collection[FixCode] = ()  # It may report these codes, and the tests fail it for any other.
    name: StageName | None = None  # `--disable` knows it by this, if it can be turned off.
    for_media: bool = False  # It is skipped if the request came with no media.
    routes: frozenset[Route] = frozenset(Route)

    def applies_to(self, plan: Plan) -> bool:
        if self.for_media and not plan.came_with_media:
            return False
        return plan.route in self.routes and self.name not in plan.settings.disable


class Stage(_Entry[Callable[[Plan], None]]):
    """A decision. It changes the plan in place, and does no I/O."""

    def run(self, plan: Plan) -> None:
        self.function(plan)


class IoStage(_Entry[Callable[[Plan, Resources], Awaitable[None]]]):
    """A stage that fetches, decodes or tokenizes."""

    async def run(self, plan: Plan, resources: Resources) -> None:
        await self.function(plan, resources)


async def run(stages: Sequence[Stage | IoStage], plan: Plan, resources: Resources) -> None:
    decisions: list[Stage] = []
    for stage in stages:
        if not stage.applies_to(plan):
            continue
        if isinstance(stage, Stage):
            decisions.append(stage)
        else:
            await _decide(decisions, plan)
            decisions = []
            await stage.run(plan, resources)
    await _decide(decisions, plan)


async def _decide(stages: list[Stage], plan: Plan) -> None:
    def run_all() -> None:
        for stage in stages:
            stage.run(plan)

    if stages and plan.is_long:
        await asyncio.to_thread(run_all)
    else:
        run_all()
