"""Arrange for a reply that repeats itself without end to be cut. A repetition penalty would change good answers."""

from proxy.core.fixes import FixCode
from proxy.sanitize.plan import Plan


def add_guard(plan: Plan) -> None:
    if plan.fields.get("ignore_eos") or plan.fields.get("echo") or not plan.generates:
        return
    plan.loop_chars = plan.settings.loop_chars
    if plan.engine_streams:
        return  # The reply filter sees it as it is written.
    longest = min(filter(None, (plan.max_tokens, plan.limits.context)), default=None)
    option = plan.model.dialect.repetition_option(plan.loop_chars)
    if option and not option.keys() & plan.fields.keys() and (not longest or longest > plan.loop_chars):
        plan.fields |= option
        plan.engine_cuts_loops = True
        plan.report(FixCode.LOOP_GUARD_ADDED, next(iter(option)), "the engine is to end a reply that loops")
