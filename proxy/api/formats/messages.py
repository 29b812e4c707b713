"""`/v1/messages`, Anthropic's format. It goes by way of the chat route, since the engines' own take no stop ids."""

import json
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field

from proxy.api.formats import chat
from proxy.api.parts import PartReader
from proxy.api.schema import Count, Stops, validate
from proxy.conversation import Conversation, Json, Message, Part, Route, Text
from proxy.errors import ErrorCode, ProxyError
from proxy.fixes import Fix, FixCode

_TRANSLATED = ("messages", "system", "stop_sequences", "tools", "tool_choice", "thinking", "output_config")
_MEANINGLESS = ("metadata", "service_tier", "cache_control", "context_management", "inference_geo", "container")


class _Tool(BaseModel):
    name: str
    input_schema: Json | None = None


class _Choice(BaseModel):
    type: Literal["auto", "any", "none", "tool"]
    name: str | None = None
    disable_parallel_tool_use: bool = False


class _Turn(BaseModel):
    role: Literal["user", "assistant", "system"]


class _Body(BaseModel):
    messages: list[_Turn] = Field(min_length=1)
    max_tokens: Count
    stop_sequences: Stops | None = None
    tools: list[_Tool] | None = None
    tool_choice: _Choice | None = None
    thinking: Json | None = None
    output_config: Json | None = None


class _ToolUse(BaseModel):
    id: str
    name: str
    input: Json = {}


class _ToolResult(BaseModel):
    tool_use_id: str
    is_error: bool | None = None


def parse(body: Any, max_media_parts: int, fixes: list[Fix]) -> Conversation:
    known = validate(_Body, body, "")
    fields = chat.checked_fields({key: value for key, value in body.items() if key not in _TRANSLATED + _MEANINGLESS})
    fixes.extend(
        Fix(FixCode.FIELD_DROPPED, key, "the chat route has nothing like it") for key in _MEANINGLESS if body.get(key)
    )
    fields |= dict(_translated(body, known, fields, fixes))

    reader = chat.part_reader(fields, max_media_parts, fixes).for_own_spelling()
    newest = chat.newest_turn([turn.role for turn in known.messages])
    messages = (
        [chat.read_message({"role": "system", "system": body["system"]}, "", False, reader, "system")]
        if body.get("system")
        else []
    )
    for index, raw in enumerate(body["messages"]):
        messages += _messages(raw, f"messages[{index}]", index < newest, reader)
    return Conversation(tuple(messages), fields | chat.prefill(messages), tuple(fixes), Route.MESSAGES)


def _translated(body: Json, known: _Body, fields: Json, fixes: list[Fix]) -> Iterator[tuple[str, Any]]:
    if known.stop_sequences:
        yield "stop", known.stop_sequences
    if fields.get("stream"):
        yield "stream_options", {"include_usage": True}
    for index, tool in enumerate(known.tools or ()):
        if tool.input_schema is None:
            message = "Only tools with an input_schema can be described to the model."
            raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message).at(f"tools[{index}]")
    if known.tools:
        yield "tools", [chat.function_tool(tool, "input_schema") for tool in body["tools"]]
    if known.tools and (choice := known.tool_choice):
        named = {"type": "function", "function": {"name": choice.name}}
        yield "tool_choice", {"any": "required", "tool": named}.get(choice.type, choice.type)
        if choice.disable_parallel_tool_use:
            yield "parallel_tool_calls", False
    if known.thinking:
        switch = {"enable_thinking": known.thinking.get("type") != "disabled"}
        yield "chat_template_kwargs", switch | (fields.get("chat_template_kwargs") or {})
        if budget := known.thinking.get("budget_tokens"):
            yield "thinking_token_budget", budget
    for key, value in (known.output_config or {}).items():
        if key == "format" and isinstance(value, dict):
            yield (
                "response_format",
                {"type": "json_schema", "json_schema": {"name": "output", "schema": value.get("schema")}},
            )
        elif value is not None:
            fixes.append(Fix(FixCode.FIELD_DROPPED, "output_config", "only its format is passed on"))


def _messages(raw: Json, path: str, in_history: bool, reader: PartReader) -> list[Message]:
    """Tool results become messages of their own, ahead of what else the turn holds."""
    role, content = raw["role"], raw.get("content")
    if not isinstance(content, list):
        return [chat.read_message({"role": role, "content": content}, path, in_history, reader)]
    results: list[Message] = []
    parts: list[Part] = []
    calls: list[Json] = []
    thoughts = ""
    for index, block in enumerate(content):
        place = f"{path}.content[{index}]"
        match block:
            case {"type": "tool_use"}:
                use = validate(_ToolUse, block, place)
                calls.append(chat.tool_call(use.id, use.name, json.dumps(use.input, ensure_ascii=False)))
            case {"type": "tool_result"}:
                results.append(_result(block, place, in_history, reader))
            case {"type": "thinking", "thinking": str(thought)}:
                thoughts += thought
            case {"type": "redacted_thinking"}:
                reader.dropped(place, "only its maker can read it")
            case _:
                parts.append(reader.read(block, place, in_history))
    fields = ({"tool_calls": calls} if calls else {}) | (chat.thinking(thoughts) if thoughts else {})
    if results and not (parts or fields):
        return results
    return [*results, Message(path, role, tuple(parts or [Text("")]), "string", fields)]


def _result(block: Json, path: str, in_history: bool, reader: PartReader) -> Message:
    known = validate(_ToolResult, block, path)
    raw = {"role": "tool", "content": block.get("content") or "", "tool_call_id": known.tool_use_id}
    message = chat.read_message(raw, path, in_history, reader)
    return message.with_parts([Text("The tool failed:\n"), *message.parts]) if known.is_error else message
