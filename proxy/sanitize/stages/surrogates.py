"""Repairs lone surrogates. JavaScript can cut a string inside an emoji, and the half fails in the tokenizer."""

import json
from dataclasses import replace

from proxy.core.conversation import Json
from proxy.formats.json_body import repaired_json
from proxy.sanitize.plan import Plan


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
        calls = message.fields.get("tool_calls")
        if not calls:
            continue
        new_calls = [repaired(call, message.path) for call in calls]
        if new_calls != calls:
            plan.messages[index] = replace(message, fields={**message.fields, "tool_calls": new_calls})
