"""Parses the body of `/v1/chat/completions`. The other formats build on its helpers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from proxy.core.conversation import (
    COUNTING,
    GENERATING,
    TOOL_ROLES,
    Batch,
    Conversation,
    Json,
    Message,
    Part,
    Route,
    Standing,
    Text,
    parts_of,
)
from proxy.core.fixes import Fix
from proxy.core.json_values import without
from proxy.formats.parts import PartReader
from proxy.formats.schema import MessageFields, SamplingFields, malformed, validate

_COERCED = ("stream", "n", "max_tokens", "max_completion_tokens", "ignore_eos", "include_stop_str_in_output")


def parse(
    body: Any, max_media_parts: int, fixes: list[Fix], route: Route = Route.CHAT, key: str = "messages"
) -> Conversation:
    """`key` is the field that holds the messages."""
    fields = fields_beside(body, key)
    messages = _read_messages(body.get(key), key, route, PartReader(fields, max_media_parts, fixes))
    return Conversation(messages, fields, tuple(fixes), route)


def parse_batch(
    body: Any, max_media_parts: int, fixes: list[Fix], route: Route = Route.CHAT_BATCH, key: str = "messages"
) -> Batch:
    """A list of conversations, which share all other fields."""
    fields = fields_beside(body, key)
    if not isinstance(listed := body.get(key), list) or not listed:
        raise malformed(key, "Expected a list of conversations")
    reader = PartReader(fields, max_media_parts, fixes, is_batch=True)
    first, *rest = [_read_messages(each, f"{key}[{i}]", route, reader) for i, each in enumerate(listed)]
    items = [
        Conversation(first, fields, tuple(fixes), route),
        *(Conversation(each, fields, (), route) for each in rest),
    ]
    return Batch(tuple(items), _joined)


def _joined(bodies: list[Json]) -> Json:
    return bodies[0] | {"messages": [each["messages"] for each in bodies]}


def fields_beside(body: Any, *keys: str) -> Json:
    if not isinstance(body, dict):
        raise malformed("", "Expected a JSON object")
    fields = without(body, *keys)
    known = validate(SamplingFields, fields, "")
    return {key: getattr(known, key) if key in _COERCED else value for key, value in fields.items()}


def _read_messages(listed: Any, path: str, route: Route, reader: PartReader) -> tuple[Message, ...]:
    if not isinstance(listed, list) or not listed:
        raise malformed(path, "Expected a list of at least one message")
    roles = [validate(MessageFields, message, f"{path}[{i}]").role for i, message in enumerate(listed)]
    # A vector or a label stands for all of its input, so there none of it is history that could be evicted.
    places = standings(roles) if route in GENERATING or route in COUNTING else [Standing.EDITABLE] * len(roles)
    return tuple(_with_listed_images(raw, f"{path}[{i}]", places[i], reader) for i, raw in enumerate(listed))


def _with_listed_images(raw: Json, path: str, standing: Standing, reader: PartReader) -> Message:
    """Reads a message that may have Ollama's `images`. They stand where the text has [img], or else before it."""
    if not raw.get("images"):
        return read_message(raw, path, standing, reader)
    if not isinstance(raw["images"], list):
        raise malformed(f"{path}.images", "Expected a list of images, each as base64 or a URL")
    images = [reader.listed_image(each, f"{path}.images[{i}]", standing) for i, each in enumerate(raw["images"])]
    message = read_message(without(raw, "images") | {"content": raw.get("content") or []}, path, standing, reader)
    if message.form != "string":
        return message.with_parts([*images, *message.parts])
    first, *after_marks = raw["content"].split("[img]", len(images))
    parts: list[Part] = [*images[len(after_marks) :], Text(first)]
    for image, text in zip(images, after_marks, strict=False):
        parts += [image, Text(text)]
    return replace(message, parts=tuple(part for part in parts if part != Text("")), form="list")


def newest_turn(roles: Sequence[str]) -> int:
    """The index at which the newest turn starts, after the last assistant message. A final prefill belongs to it."""
    return max((i + 1 for i, role in enumerate(roles[:-1]) if role == "assistant"), default=0)


def standings(roles: Sequence[str]) -> list[Standing]:
    """The standing of each message. Only the newest turn's last user message is editable.

    If that turn has no user message, the last message stands in for it, unless it is a tool's or the model's.
    """
    newest = newest_turn(roles)
    listed = [Standing.HISTORY] * newest + [Standing.NEWEST_TURN] * (len(roles) - newest)
    users = [index for index in range(newest, len(roles)) if roles[index] == "user"]
    if users:
        listed[users[-1]] = Standing.EDITABLE
    elif roles and roles[-1] not in (*TOOL_ROLES, "assistant"):
        listed[-1] = Standing.EDITABLE
    return listed


def read_message(raw: Json, path: str, standing: Standing, reader: PartReader, key: str = "content") -> Message:
    role, content, place = raw["role"], raw.get(key), f"{path}.{key}".lstrip(".")
    path = path or key
    fields = without(raw, "role", key)
    if isinstance(content, str):
        return Message(path, role, (Text(content),), "string", fields)
    if isinstance(content, list):
        parts = tuple(reader.read(part, f"{place}[{i}]", standing) for i, part in enumerate(content))
        return Message(path, role, parts, "list", fields)
    if content is None and role != "user":
        return Message(path, role, (), "null" if key in raw else "absent", fields)
    raise malformed(place, "Expected a string or a list of parts")


def function_tool(tool: Json, schema_key: str) -> Json:
    """A tool of the flat formats, as the chat route wants it."""
    function = {
        key: tool[key] for key in ("name", "description", "strict", "defer_loading") if tool.get(key) is not None
    }
    return {"type": "function", "function": function | {"parameters": tool.get(schema_key) or {"type": "object"}}}


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def thinking(text: str) -> Json:
    return {"reasoning": text, "reasoning_content": text}  # Engines and releases differ on the name.


def ends_in_prefill(messages: Sequence[Message]) -> bool:
    """Whether the last message is text of the assistant's, which could be continued."""
    last = messages[-1]
    has_text = any(part.text for part in parts_of([last], Text))
    return last.role == "assistant" and has_text and not last.fields.get("tool_calls")
