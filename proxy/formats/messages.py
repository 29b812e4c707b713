"""`/v1/messages`, Anthropic's format. It goes by way of the chat route, since the engines' own take no stop ids."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from proxy.core.conversation import Conversation, Features, Json, Route
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix, FixCode
from proxy.formats import chat, messages_blocks
from proxy.formats.parts import PartReader
from proxy.formats.schema import Count, Stops, malformed, validate

_TRANSLATED = ("messages", "system", "stop_sequences", "tools", "tool_choice", "thinking", "output_config")
_MEANINGLESS = ("metadata", "service_tier", "cache_control", "context_management", "inference_geo", "container")


class _Tool(BaseModel):
    name: str
    input_schema: Json | None = None


class _Choice(BaseModel):
    type: Literal["auto", "any", "none", "tool"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_word(cls, value: Any) -> Any:
        """LMDeploy also takes the type alone, as in "auto"."""
        return {"type": value} if isinstance(value, str) else value


class _Turn(BaseModel):
    role: Literal["user", "assistant", "system"]


class _Thinking(BaseModel):
    type: str
    budget_tokens: Count | None = None


class _Output(BaseModel):
    format: Json | None = None
    effort: str | None = None


class _Prompt(BaseModel):
    messages: list[_Turn] = Field(min_length=1)
    stop_sequences: Stops | None = None
    tools: list[_Tool] | None = None
    tool_choice: _Choice | None = None
    thinking: _Thinking | None = None
    output_config: _Output | None = None


class _Body(_Prompt):
    max_tokens: Count


def parse(body: Any, max_media_parts: int, fixes: list[Fix]) -> Conversation:
    return _parse(body, validate(_Body, body, ""), Route.MESSAGES, max_media_parts, fixes)


def parse_count(body: Any, max_media_parts: int, fixes: list[Fix]) -> Conversation:
    return _parse(body, validate(_Prompt, body, ""), Route.COUNT_TOKENS, max_media_parts, fixes)


def _parse(body: Json, known: _Prompt, route: Route, max_media_parts: int, fixes: list[Fix]) -> Conversation:
    fields = chat.fields_beside(body, *_TRANSLATED, *_MEANINGLESS)
    unknown = [f"output_config.{key}" for key in body.get("output_config") or () if key not in _Output.model_fields]
    for path in (*filter(body.get, _MEANINGLESS), *unknown):
        fixes.append(Fix(FixCode.FIELD_DROPPED, path, "the chat route has nothing like it"))
    fields |= dict(_translated(body, known, fields))

    reader = PartReader(fields, max_media_parts, fixes, is_chat=False)
    of_system, *standings = chat.standings(["system", *(turn.role for turn in known.messages)])
    messages = messages_blocks.system_message(body.get("system") or "", "system", of_system, reader)
    for index, raw in enumerate(body["messages"]):
        messages += messages_blocks.chat_messages(raw, f"messages[{index}]", standings[index], reader)
    if not messages:
        raise malformed("messages", "Expected at least one message with content")

    features = Features(
        thinking=known.thinking.type not in ("disabled", "between_tools") if known.thinking else None,
        thinking_budget=known.thinking.budget_tokens if known.thinking else None,
        effort=known.output_config.effort if known.output_config else None,
        prefill=chat.ends_in_prefill(messages),
        early_usage=bool(fields.get("stream")),
    )
    return Conversation(tuple(messages), fields, tuple(fixes), route, features=features)


def _translated(body: Json, known: _Prompt, fields: Json) -> Iterator[tuple[str, Any]]:
    if known.stop_sequences:
        yield "stop", known.stop_sequences
    if fields.get("stream"):
        yield "stream_options", {"include_usage": True}
    if tools := _tools(body):
        yield "tools", tools
    if tools and (choice := known.tool_choice):
        named = {"type": "function", "function": {"name": choice.name}}
        yield "tool_choice", {"any": "required", "tool": named}.get(choice.type, choice.type)
        if choice.disable_parallel_tool_use:
            yield "parallel_tool_calls", False
    if known.output_config and (form := known.output_config.format):
        schema = {"name": "json_schema", "schema": form.get("schema")}
        yield "response_format", {"type": "json_schema", "json_schema": schema}


def _tools(body: Json) -> list[Json]:
    """The request's tools, after the additions and removals that its system messages make."""
    tools = {tool["name"]: _function(tool, f"tools[{i}]") for i, tool in enumerate(body.get("tools") or ())}
    removed = set()
    for path, block in messages_blocks.tool_changes(body["messages"]):
        match block:
            case {"type": "tool_addition", "tool": {"definition": {"name": str(name)} as definition}}:
                tools[name] = _function(definition, path)
                removed.discard(name)
            case {"type": "tool_addition", "tool": {"name": str(name)}} if name in tools:
                tools[name]["function"].pop("defer_loading", None)
                removed.discard(name)
            case {"type": "tool_removal", "tool": {"name": str(name)}} if name in tools:
                removed.add(name)
            case _:
                raise malformed(f"{path}.tool", "Expected a tool's definition, or the name of one of the tools")
    return [tool for name, tool in tools.items() if name not in removed]


def _function(tool: Json, path: str) -> Json:
    if not isinstance(schema := tool.get("input_schema"), dict):
        message = "Only tools with an input_schema can be described to the model."
        raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message).at(path)
    return chat.function_tool(tool | {"input_schema": schema | {"type": schema.get("type", "object")}}, "input_schema")
