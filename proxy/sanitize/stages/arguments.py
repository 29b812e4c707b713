"""Repairs the arguments of old tool calls. A model that runs out of tokens leaves them cut off, in mid JSON."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from proxy.core.conversation import Json
from proxy.core.fixes import FixCode
from proxy.engines.capabilities import ToolArguments
from proxy.engines.prompting import Injection
from proxy.formats.json_body import repaired_json
from proxy.sanitize.plan import Plan

_NOT_JSON = object()
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)  # The last one may be cut off.
_CONTROL_ESCAPES = {code: f"\\u{code:04x}" for code in range(32)}


def repair(plan: Plan) -> None:
    """Where the engine is not known to refuse them, the arguments stay as they are until it does."""
    demanded = plan.model.dialect.capabilities.tool_arguments
    # A prompt that the proxy renders gets no refusal from the engine to go by.
    if plan.limits.fallbacks.repairs_arguments or plan.prompting.injection is Injection.RENDERED:
        demanded = ToolArguments.OBJECT
    if demanded is ToolArguments.UNKNOWN:
        return

    def repaired(call: Json, path: str) -> Json:
        value = _arguments(call)
        if isinstance(value, dict) or (demanded is ToolArguments.JSON and value is not _NOT_JSON):
            return call
        plan.report(FixCode.ARGUMENTS_REPAIRED, path, "a tool call's arguments were made a JSON object")
        return call | {"function": call["function"] | {"arguments": _completed(call["function"]["arguments"])}}

    _change_calls(plan, repaired)


def repair_surrogates(plan: Plan) -> None:
    """JavaScript can cut a string inside an emoji. Engines parse the arguments, and the half fails in the tokenizer."""

    def repaired(call: Json, path: str) -> Json:
        match call:
            case {"function": {"arguments": str(arguments)} as function} if "\\ud" in arguments.lower():
                with suppress(ValueError, RecursionError):
                    arguments = repaired_json(json.loads(arguments), path, plan.fixes) or arguments
                    return call | {"function": {**function, "arguments": arguments}}
        return call

    _change_calls(plan, repaired)


def _change_calls(plan: Plan, change: Callable[[Json, str], Json]) -> None:
    for index, message in enumerate(plan.messages):
        calls = message.fields.get("tool_calls")
        if calls and (new := [change(call, message.path) for call in calls]) != calls:
            plan.messages[index] = replace(message, fields={**message.fields, "tool_calls": new})


def _arguments(call: Json) -> Any:
    """Parses the arguments as engines do. A call that has no such text has nothing to repair."""
    match call:
        case {"function": {"arguments": str(text)}}:
            try:
                return json.loads(text)
            except (ValueError, RecursionError):
                return _NOT_JSON
    return {}


def _completed(text: str) -> str:
    """Keeps what the model wrote up to the cut, or nothing if that is not the start of an object."""
    text = _STRING.sub(lambda string: string[0].translate(_CONTROL_ESCAPES), text)  # Models write raw line breaks.
    try:
        value = from_json(text, allow_inf_nan=False, allow_partial="trailing-strings")
    except ValueError:
        value = None
    return json.dumps(value if isinstance(value, dict) else {}, ensure_ascii=False)
