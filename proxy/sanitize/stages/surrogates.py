"""JavaScript cuts strings in the middle of an emoji, and the half that is left would fail in the tokenizer."""

import json
from dataclasses import replace
from typing import Any

from proxy.core.conversation import Json
from proxy.core.fixes import Fix, FixCode
from proxy.sanitize.plan import Plan


def repaired_json(value: Any, path: str, fixes: list[Fix]) -> str | None:
    """The value as JSON without its lone surrogates, or None if it has none."""
    text = json.dumps(value, ensure_ascii=False)
    repaired = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if repaired == text:
        return None
    fixes.append(Fix(FixCode.TEXT_REPAIRED, path, "a lone surrogate replaced by U+FFFD"))
    return repaired


def repair_arguments(plan: Plan) -> None:
    """A call's arguments are JSON inside the JSON, and engines parse them before rendering."""

    def repaired(call: Json, path: str) -> Json:
        match call:
            case {"function": {"arguments": str(arguments)} as function} if "\\ud" in arguments.lower():
                try:
                    arguments = repaired_json(json.loads(arguments), path, plan.fixes) or arguments
                except (ValueError, RecursionError):
                    return call
                return call | {"function": {**function, "arguments": arguments}}
        return call

    for index, message in enumerate(plan.messages):
        if calls := message.fields.get("tool_calls"):
            plan.messages[index] = replace(
                message, fields={**message.fields, "tool_calls": [repaired(call, message.path) for call in calls]}
            )
