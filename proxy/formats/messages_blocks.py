"""Anthropic's content blocks as chat messages, laid out as vLLM and LMDeploy lay them out on their own routes."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from proxy.core.conversation import Json, Message, Opaque, Part, Standing, Text
from proxy.formats import chat
from proxy.formats.parts import PartReader, is_known_part
from proxy.formats.schema import malformed, validate

# Claude Code opens the system prompt with a line that differs in every request, and would defeat the prefix cache.
_BILLING_HEADER = "x-anthropic-billing-header"
_TOOL_CHANGES = ("tool_addition", "tool_removal")
_NOT_FOR_A_MODEL = ("cache_control", "encrypted_content", "encrypted_index", "signature")


class _ToolUse(BaseModel):
    id: str
    name: str
    input: Json | None = None


class _ToolResult(BaseModel):
    tool_use_id: str
    is_error: bool | None = None


def system_message(content: Any, path: str, standing: Standing, reader: PartReader) -> list[Message]:
    """One message, or none if there is nothing in it."""
    parts: list[Part] = []
    for place, block in _blocks(content, path):
        if not (isinstance(block, dict) and block.get("type") in _TOOL_CHANGES):
            parts.append(_part(block, place, standing, reader))
    texts = [part.text for part in parts if isinstance(part, Text)]
    if not isinstance(content, str):
        texts = [text for text in texts if not text.startswith(_BILLING_HEADER)]
    media = [part for part in parts if not isinstance(part, Text)]
    if not (any(texts) or media):
        return []
    return [Message(path, "system", (Text("".join(texts)), *media), "string")]


def chat_messages(raw: Json, path: str, standing: Standing, reader: PartReader) -> list[Message]:
    """Tool results become messages of their own, ahead of what else the turn holds."""
    role, content = raw["role"], raw.get("content")
    if role == "system":
        return system_message(content, f"{path}.content", standing, reader)
    if not isinstance(content, list):
        return [chat.read_message({"role": role, "content": content}, path, standing, reader)]
    results: list[Message] = []
    parts: list[Part] = []
    calls: list[Json] = []
    thoughts = ""
    for place, block in _blocks(content, f"{path}.content"):
        match block:
            case {"type": "tool_use"}:
                use = validate(_ToolUse, block, place)
                calls.append(chat.tool_call(use.id, use.name, json.dumps(use.input or {}, ensure_ascii=False)))
            case {"type": "tool_result"}:
                results += _result(block, place, standing, reader)
            case {"type": "thinking", "thinking": str(thought)}:
                thoughts += thought
            case {"type": "redacted_thinking"}:
                reader.dropped(place, "only its maker can read it")
            case {"type": "text", "text": ""}:
                pass
            case _:
                parts.append(_part(block, place, standing, reader))
    fields = ({"tool_calls": calls} if calls else {}) | (chat.thinking(thoughts) if thoughts else {})
    if role == "user" and not (parts or fields):
        return results
    return [*results, Message(path, role, tuple(parts), "string" if parts else "absent", fields)]


def tool_changes(messages: list[Json]) -> Iterator[tuple[str, Json]]:
    for index, raw in enumerate(messages):
        if raw["role"] == "system":
            for place, block in _blocks(raw.get("content"), f"messages[{index}].content"):
                if isinstance(block, dict) and block.get("type") in _TOOL_CHANGES:
                    yield place, block


def _blocks(content: Any, path: str) -> list[tuple[str, Any]]:
    if isinstance(content, str):
        return [(path, content)]
    if not isinstance(content, list):
        raise malformed(path, "Expected a string or a list of blocks")
    return [(f"{path}[{index}]", block) for index, block in enumerate(content)]


def _result(block: Json, path: str, standing: Standing, reader: PartReader) -> list[Message]:
    """The result's text as a tool message, and its images as a user message after it."""
    known = validate(_ToolResult, block, path)
    if standing is Standing.EDITABLE:  # It travels in the user's message, but the user did not write it.
        standing = Standing.NEWEST_TURN
    texts: list[str] = []
    references: list[Part] = []
    media: list[Part] = []
    if known.is_error:
        texts.append("The tool failed:")
        reader.rewritten(f"{path}.is_error", "the chat route has no such field, so the text says it")
    content = block.get("content") or ""
    if isinstance(content, dict):
        reader.rewritten(f"{path}.content", "the chat route takes no object here, so its JSON is sent as text")
        content = json.dumps(content, ensure_ascii=False)
    for place, inner in _blocks(content, f"{path}.content"):
        match inner:
            case {"type": "tool_reference", "tool_name": str(name)} | {"type": "tool_reference", "name": str(name)}:
                references.append(Opaque({"type": "tool_reference", "name": name}))
            case _ if isinstance(part := _part(inner, place, standing, reader), Text):
                texts.append(part.text)
            case _:
                media.append(part)
    text = "\n".join(texts)
    parts = (*references, Text(text)) if text or not references else tuple(references)
    result = Message(path, "tool", parts, "string", {"tool_call_id": known.tool_use_id})
    return [result, Message(path, "user", tuple(media))] if media else [result]


def _part(block: Any, path: str, standing: Standing, reader: PartReader) -> Part:
    match block:
        case {"type": "image", "source": {"type": "base64", "media_type": str(mime), "data": str(data)}} if (
            data and not data.startswith("data:")
        ):
            block = block | {"source": {"type": "base64", "data": f"data:{mime};base64,{data}"}}
        case {"type": "document", "source": {"type": "content"}}:
            return _as_text(block, path, reader)
        case {"type": str(kind)} if not is_known_part(kind):
            return _as_text(block, path, reader)
    return reader.read(block, path, standing)


def _as_text(block: Json, path: str, reader: PartReader) -> Text:
    """Search results and the blocks of server tools have no chat form, but a model can read their JSON."""
    reader.rewritten(path, "the chat route has no such block, so its JSON is sent as text, without files")
    return Text(json.dumps(_readable(block), ensure_ascii=False))


def _readable(value: Any) -> Any:
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "base64":
        return "[file omitted]"
    return {key: _readable(item) for key, item in value.items() if key not in _NOT_FOR_A_MODEL and item is not None}
