"""Fills in the fields that a request leaves out. The client outranks the operator, who outranks the profile."""

from typing import Any

from proxy.core.conversation import COUNTING, RENDERED_FIELDS, Json, Route
from proxy.core.fixes import FixCode
from proxy.models.recipe import Defaults
from proxy.sanitize.plan import Plan


def apply(plan: Plan) -> None:
    operators = plan.settings.defaults
    for name, default in operators.items():
        _fill(plan, name, default, "the operator's default")

    is_left_to_profile = plan.fields.get("skip_special_tokens") is None
    for name, default in _profiles_defaults(plan).items():
        is_turned_off = name in operators and operators[name] is None
        if not (is_turned_off or (name == "temperature" and _asks_for_sampling(plan.fields))):
            _fill(plan, name, default, f"the default of the profile {plan.model.profile.name}")

    if is_left_to_profile and plan.fields.get("skip_special_tokens") is False and not plan.fields.get("echo"):
        # The profile is after the model's markup. The engine now writes out the tokens of the chat format as well.
        turns = plan.model.profile.turns
        models_stops = (stop.text for stop in plan.model.stops if not stop.from_operator)
        plan.reply.hidden_tokens = sorted({*turns.stops, *turns.tokens, *models_stops})


def _profiles_defaults(plan: Plan) -> Json:
    """The fields of a launch flag are written for chat. The route for text completions can refuse the same values."""
    if plan.route is Route.COMPLETIONS:
        return {name: value for name, value in plan.model.defaults.items() if name in Defaults.model_fields}
    return plan.model.defaults


def _fill(plan: Plan, name: str, default: Any, origin: str) -> None:
    changes_the_prompt = name in (*RENDERED_FIELDS, "max_tokens")
    if not (plan.generates or (plan.route in COUNTING and changes_the_prompt)):
        return
    given: Any = plan.fields.get(name)
    if name == "max_tokens":
        given = plan.fields.get("max_completion_tokens") or given
    if isinstance(default, dict) and isinstance(given, dict):
        value = default | given
    else:
        value = default if given is None else given
    if value != given:
        plan.fields[name] = value
        plan.report(FixCode.DEFAULT_APPLIED, name, origin)


def _asks_for_sampling(fields: Json) -> bool:
    """A temperature near 0 would undo these fields, and vLLM refuses several choices at 0."""
    neutral = {"n": (1,), "best_of": (1,), "top_p": (1,), "top_k": (-1, 0), "min_p": (0,)}
    return any(fields.get(name) not in (None, *values) for name, values in neutral.items())
