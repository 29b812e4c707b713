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
    for_raw: bool = False  # It also runs for a raw prompt.
    routes: frozenset[Route] | None = None  # If set, it is skipped on any other route.


class Stage(_Entry[Callable[[Plan], None]]):
    """A decision. It changes the plan in place, and does no I/O."""

    def run(self, plan: Plan) -> None:
        self.function(plan)


class IoStage(_Entry[Callable[[Plan, Resources], Awaitable[None]]]):
    """A stage that fetches, decodes or tokenizes."""

    async def run(self, plan: Plan, resources: Resources) -> None:
        await self.function(plan, resources)


async def run(stages: Sequence[Stage | IoStage], plan: Plan, resources: Resources) -> None:
    disabled, route = plan.settings.disable, plan.route
    waiting: list[Stage] = []  # The decisions for a long request go to a thread together.
    for stage in stages:
        if stage.for_media and not plan.came_with_media:
            continue
        if stage.name in disabled or (stage.routes and route not in stage.routes):
            continue
        if isinstance(stage, IoStage):
            if waiting:
                await asyncio.to_thread(_decide, waiting, plan)
                waiting = []
            await stage.run(plan, resources)
        elif plan.is_long:
            waiting.append(stage)
        else:
            stage.run(plan)
    if waiting:
        await asyncio.to_thread(_decide, waiting, plan)


def _decide(stages: list[Stage], plan: Plan) -> None:
    for stage in stages:
        stage.run(plan)
