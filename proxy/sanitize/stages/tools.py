"""Writes tools, their calls and their results into the text, where the chat template would leave them out.

The notation is that of Hermes, on which Qwen's and InternVL's models were trained. The request keeps its `tools`, so
the engine's parser still turns the model's answer into tool calls.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from proxy.core.conversation import Json, Message, Part, Text
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.escaping import escape
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig, without
from proxy.engines.responses import flat_name
from proxy.sanitize.plan import Plan
from proxy.sanitize.stages import chat_template, roles

_TAG = re.compile(r"</?(?:tools|tool_call|tool_response)>")
_INTRODUCTION = "You can call these functions:"
_HOW_TO_CALL = 'To call one, write:\n<tool_call>\n{"name": "NAME", "arguments": {...}}\n</tool_call>'


def write_as_text(plan: Plan) -> None:
    rules = plan.prompting.roles
    if rules.tools or chat_template.is_clients(plan):
        return
    if not rules.calls:
        plan.messages = [_with_written_calls(plan, message) for message in plan.messages]
    if not plan.fields.get("tools"):
        return
    if not rules.calls:
        _write_results(plan)
    if plan.fields.get("tool_choice") != "none":
        _require_a_parser(plan)
        _describe(plan)


def _require_a_parser(plan: Plan) -> None:
    dialect = plan.model.dialect
    if dialect.capabilities.parses_calls_by_template and not plan.prompting.roles.calls:
        message = (
            f"The chat template leaves tools out, so {dialect.title} cannot return a tool call. Send no tools, "
            f"or give it a template that has them ({dialect.capabilities.flags.chat_template})."
        )
        raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message, "tools")


def _describe(plan: Plan) -> None:
    listed = "\n".join(_as_json(plan, tool, "tools") for tool in plan.fields["tools"])
    description = f"{_INTRODUCTION}\n<tools>\n{listed}\n</tools>"
    if not plan.prompting.roles.calls:  # Otherwise the model has a notation of its own.
        description += f"\n{_HOW_TO_CALL}"
    if plan.messages and plan.messages[0].role in ("system", "developer"):
        plan.messages[0] = _followed_by(plan.messages[0], description, "\n\n")
    else:
        plan.messages.insert(0, Message("tools", "system", (Text(description),), "string"))
    plan.report(FixCode.TOOLS_IN_PROMPT, "tools", "described in the system turn")


def _with_written_calls(plan: Plan, message: Message) -> Message:
    calls = message.fields.get("tool_calls")
    if not calls:
        return message
    written = [f"<tool_call>\n{_as_json(plan, _named(call), message.path)}\n</tool_call>" for call in calls]
    plan.report(FixCode.TOOLS_IN_PROMPT, message.path, "its tool calls are written as text")
    return _followed_by(replace(message, fields=without(message.fields, "tool_calls")), "\n".join(written), "\n")


def _named(call: Json) -> Json:
    name = flat_name(dig(call, "function", "namespace"), dig(call, "function", "name"))
    arguments = dig(call, "function", "arguments") or "{}"
    with suppress(TypeError, ValueError, RecursionError):  # What is not JSON text stays as it is.
        arguments = json.loads(arguments)
    return {"name": name, "arguments": arguments}


def _write_results(plan: Plan) -> None:
    """Results that follow one another share a user turn."""
    messages: list[Message] = []
    for are_results, run in groupby(plan.messages, lambda message: message.role == "tool"):
        listed = list(run)
        if are_results:
            contents = [content for result in listed for content in _framed(plan, result)]
            listed = [Message(listed[0].path, "user", roles.joined(contents, "\n"), "string")]
        messages += listed
    plan.messages = messages


def _framed(plan: Plan, result: Message) -> list[tuple[Part, ...]]:
    plan.report(FixCode.TOOLS_IN_PROMPT, result.path, "the result is written into a user turn")
    parts = tuple(
        replace(part, text=_inert(plan, part.text, result.path)) if isinstance(part, Text) else part
        for part in result.parts
    )
    return [(Text("<tool_response>"),), parts, (Text("</tool_response>"),)]


def _followed_by(message: Message, text: str, gap: str) -> Message:
    parts = tuple(part for part in message.parts if part != Text(""))
    return replace(message, parts=roles.joined([parts, (Text(text),)], gap), form="string")


def _as_json(plan: Plan, value: Json, path: str) -> str:
    return _inert(plan, json.dumps(value, ensure_ascii=False), path)


def _inert(plan: Plan, text: str, path: str) -> str:
    """Escapes the notation's tags, so that a client's data cannot close its frame or pose as a call."""
    if tags := set(_TAG.findall(text)):
        plan.escaped |= tags
        plan.report(FixCode.TOKEN_DEFUSED, path, ", ".join(sorted(tags)))
    return _TAG.sub(lambda tag: escape(tag[0]), text)
