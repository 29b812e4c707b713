"""`/v1/responses`."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, Field

from proxy.core.conversation import (
    Conversation,
    Features,
    Json,
    Message,
    Opaque,
    Part,
    Route,
    Standing,
    Text,
    Unreadable,
)
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix
from proxy.core.json_values import without
from proxy.engines.responses import OWN_ROUTE_ONLY, TOOL_SEARCH_OUTPUT, flat_name
from proxy.formats import chat
from proxy.formats.parts import PartReader
from proxy.formats.schema import Count, MessageFields, malformed, validate

_NOT_FOR_CHAT = (
    *OWN_ROUTE_ONLY,
    *("input", "instructions", "max_output_tokens", "tools", "tool_choice", "text", "reasoning", "stream_options"),
    *("store", "include", "metadata", "truncation", "service_tier", "max_tool_calls"),
)


class _Body(BaseModel):
    instructions: str | None = None
    max_output_tokens: Count | None = None
    tools: list[Json] | None = None
    text: Json | None = None
    metadata: Json | None = None
    previous_response_id: str | None = None
    reasoning: Json | None = None


class _Call(BaseModel):
    call_id: str
    name: str
    arguments: str
    namespace: str | None = None


class _Output(BaseModel):
    call_id: str


class _Thought(BaseModel):
    text: str


class _Reasoning(BaseModel):
    content: list[_Thought] | None = None
    summary: list[_Thought] = Field([])


def parse(body: Any, max_media_parts: int, fixes: list[Fix]) -> Conversation:
    known = validate(_Body, body, "")
    if body.get("previous_input_messages"):
        raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, "Send them as input.").at("previous_input_messages")
    fields = chat.fields_beside(body, *_NOT_FOR_CHAT)
    fields |= dict(_translated(body, known))
    reader = PartReader(fields, max_media_parts, fixes, is_chat=False)

    messages = [Message("instructions", "system", (Text(known.instructions),), "string")] if known.instructions else []
    if isinstance(items := body.get("input"), str):
        messages.append(Message("input", "user", (Text(items),), "string"))
    elif isinstance(items, list) and (items or known.previous_response_id):
        messages += _messages(items, reader)
    else:
        raise malformed("input", "Expected a string or a list of items")

    features = Features(prefill=_ends_in_prefill(items, messages))
    native = without(body, "input", "chat_template")
    return Conversation(tuple(messages), fields, tuple(fixes), Route.RESPONSES, native, features)


def _ends_in_prefill(items: str | list[Json], messages: list[Message]) -> bool:
    """Whether the last item is the model's own text or reasoning, marked as unfinished."""
    last = items[-1] if isinstance(items, list) and items else {}
    if last.get("status") not in ("incomplete", "in_progress"):
        return False
    return last.get("type") == "reasoning" or chat.ends_in_prefill(messages)


def functions(tools: list[Json]) -> Iterator[tuple[str | None, Json]]:
    """The tools that are functions, each with its namespace if it is in one."""
    for tool in tools:
        match tool:
            case {"type": "function"}:
                yield None, tool
            case {"type": "namespace", "name": str(namespace), "tools": list(members)}:
                for member in members:
                    if isinstance(member, dict) and member.get("type") == "function":
                        yield namespace, member


def _translated(body: Json, known: _Body) -> Iterator[tuple[str, Any]]:
    if known.max_output_tokens:
        yield "max_tokens", known.max_output_tokens
    if body.get("stream"):
        yield "stream_options", {"include_usage": True}
    tools = [
        chat.function_tool(tool | {"name": flat_name(namespace, tool.get("name"))}, "parameters")
        for namespace, tool in functions(known.tools or [])
    ]
    if tools:
        yield "tools", tools
        match body.get("tool_choice"):
            case {"type": "function", "name": name}:
                yield "tool_choice", {"type": "function", "function": {"name": name}}
            case choice if choice:
                yield "tool_choice", choice
    match (known.text or {}).get("format"):
        case {"type": "json_schema", **schema}:
            yield "response_format", {"type": "json_schema", "json_schema": schema}
        case {"type": "json_object"}:
            yield "response_format", {"type": "json_object"}
    if effort := (known.reasoning or {}).get("effort"):
        yield "reasoning_effort", effort


def _messages(items: list[Any], reader: PartReader) -> list[Message]:
    roles = [_role(item, f"input[{index}]") for index, item in enumerate(items)]
    standings = chat.standings(roles)
    last_user = max((index for index, role in enumerate(roles) if role == "user"), default=-1)
    turns: list[list[Message]] = []  # Reasoning, text and calls are separate items here, but one message in chat.
    has_text = False
    for index, item in enumerate(items):
        message = _message(item, f"input[{index}]", standings[index], reader)
        if message is None:
            is_past = standings[index] is Standing.HISTORY or index < last_user
            message = _unsupported(f"input[{index}]", is_past)
        if item.get("type") != TOOL_SEARCH_OUTPUT and any(map(_is_search_output, message.parts)):
            raise malformed(message.path, f"A {TOOL_SEARCH_OUTPUT} is an item of its own, and no part of one")
        if not (turns and message.role == turns[-1][0].role == "assistant") or (has_text and message.parts):
            turns.append([])
            has_text = False
        turns[-1].append(message)
        has_text |= bool(message.parts)
    return list(map(_as_one, turns))


def _is_search_output(part: Part) -> bool:
    return isinstance(part, Opaque) and part.raw["type"] == TOOL_SEARCH_OUTPUT


def _as_one(turn: list[Message]) -> Message:
    fields = {key: value for message in turn for key, value in message.fields.items()}
    if calls := [call for message in turn for call in message.fields.get("tool_calls", ())]:
        fields["tool_calls"] = calls
    return replace(next((message for message in turn if message.parts), turn[0]), fields=fields)


def _role(item: Any, path: str) -> str:
    if not isinstance(item, dict) or item.get("type") in (None, "message"):
        return validate(MessageFields, item, path).role
    return "tool" if str(item["type"]).endswith("_output") else "assistant"


def _message(item: Json, path: str, standing: Standing, reader: PartReader) -> Message | None:
    """Returns None for an item of a type that the proxy does not know."""
    search_id = item.get("call_id") or item.get("id") or "tool_search"  # A search that a server ran has no call_id.
    match item.get("type"):
        case None | "message":
            return chat.read_message({"role": item["role"], "content": item.get("content")}, path, standing, reader)
        case "function_call" | "custom_tool_call":
            is_custom = item["type"] == "custom_tool_call"  # Engines show it to the model as a function of one string.
            arguments = (
                json.dumps({"input": item.get("input")}, ensure_ascii=False) if is_custom else item.get("arguments")
            )
            known = validate(_Call, item | {"arguments": arguments}, path)
            call = chat.tool_call(known.call_id, known.name, known.arguments)
            call["function"] |= {"namespace": known.namespace} if known.namespace else {}
            return Message(path, "assistant", (), "null", {"tool_calls": [call]})
        case "function_call_output" | "custom_tool_call_output":
            raw = {
                "role": "tool",
                "output": item.get("output") or "",
                "tool_call_id": validate(_Output, item, path).call_id,
            }
            return chat.read_message(raw, path, standing, reader, "output")
        case "tool_search_call" if isinstance(search_id, str):
            arguments = item.get("arguments") or {}
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            call = chat.tool_call(search_id, "tool_search", text)
            return Message(path, "assistant", (), "null", {"tool_calls": [call]})
        case "tool_search_output" if isinstance(search_id, str):
            found = Opaque({"type": TOOL_SEARCH_OUTPUT, "call_id": search_id, "tools": item.get("tools") or []})
            return Message(path, "tool", (found,), "list", {"tool_call_id": search_id})
        case "reasoning":
            thoughts = validate(_Reasoning, item, path)
            text = "".join(thought.text for thought in thoughts.content or thoughts.summary)
            return Message(path, "assistant", (), "null", chat.thinking(text))
    return None


def _unsupported(path: str, is_past: bool) -> Message:
    """An item that the model is to answer is refused, since the client needs a feature that is not there."""
    problem = "Only messages, reasoning, tool calls and their outputs can be checked."
    if not is_past:
        raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, problem).at(f"{path}.type")
    return Message(path, "assistant", (Unreadable(path, problem),), "string")
