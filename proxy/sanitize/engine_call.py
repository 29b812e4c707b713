"""An `EngineCall` is the result of sanitizing a request."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from proxy.core.conversation import Json, Route
from proxy.core.fixes import Fix, FixCode
from proxy.reply.choices import ReplyFilter
from proxy.sanitize.plan import Plan


@dataclass(frozen=True)
class EngineCall:
    """One call to an engine: what to send where, what was changed, and how to filter the reply."""

    plans: tuple[Plan, ...]  # There is one for each prompt in it.
    route: Route  # It is the engine's, which need not be the client's.
    body: Json  # Its files are `InlineFile`s, which `to_json_segments` spells out.

    @property
    def plan(self) -> Plan:
        """The only plan, or of a batch the one that is nearest to the limits."""
        if len(self.plans) == 1:
            return self.plans[0]
        return max(self.plans, key=lambda plan: plan.cost(plan.visuals) + plan.text.tokens)

    @property
    def fixes(self) -> list[Fix]:
        """The changes to the request."""
        return [fix for plan in self.plans for fix in plan.fixes]

    def reply_fix(self, is_mapped: bool) -> Fix | None:
        """The report on the reply's coordinates, if they refer to a resized image. Its detail gives both sizes."""
        for plan in reversed(self.plans):
            if plan.coordinates and plan.generates:
                path, scale = plan.coordinates
                code = FixCode.COORDINATES_MAPPED if is_mapped else FixCode.COORDINATES_UNMAPPED
                return Fix(code, path, f"{scale.source}->{scale.target}")
        return None

    def reply_codes(self, is_mapped: bool, is_filtered: bool) -> set[FixCode]:
        """What the filters did to a reply that `is_filtered` to its end. For any other, it is what they will do."""
        codes = {FixCode.WRAPPERS_STRIPPED} if any(plan.stripped_wrappers for plan in self.plans) else set()
        if fix := self.reply_fix(is_mapped):
            codes.add(fix.code)
        if is_filtered:
            codes &= {FixCode.COORDINATES_UNMAPPED}.union(*(plan.reply_changes for plan in self.plans))
        return codes

    def without_content(self) -> "EngineCall":
        """The call with only what its reply is filtered and reported by, so that its text and media can be freed."""
        plans = (
            replace(plan, messages=[], body={}, fields=_numbers_in(plan.fields), native=_numbers_in(plan.native))
            for plan in self.plans
        )
        return replace(self, plans=tuple(plans), body={})

    def reply_filter(self, prompt: int = 0) -> ReplyFilter:
        """A new filter for the completion that answers one of its prompts."""
        return ReplyFilter(self.plans[prompt].reply_rules)


def _numbers_in(fields: Mapping[str, object]) -> Json:
    return {name: value for name, value in fields.items() if isinstance(value, bool | int | float)}
