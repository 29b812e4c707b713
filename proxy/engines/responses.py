"""A sanitized chat body in the form of the Responses route, for engines whose own route can carry the fixes."""

from collections.abc import Iterator, Mapping
from typing import Any

from proxy.conversation import Json

_FROM_CHAT = ("model", "stop", "stop_token_ids", "chat_template_kwargs", "mm_processor_kwargs")


def can_carry(chat: Json) -> bool:
    lists = (message for message in chat["messages"] if isinstance(message.get("content"), list))
    kinds = {(message["role"] == "assistant", part["type"]) for message in lists for part in message["content"]}
    needs_chat = "chat_template" in chat or chat.get("continue_final_message")
    return not needs_chat and kinds <= {(True, "text"), (False, "text"), (False, "image_url")}


def written(chat: Json, native: Mapping[str, Any], defaults: Mapping[str, Any]) -> Json:
    """`native` is the client's own body, without its input."""
    shared = {*_FROM_CHAT, *defaults} - {"max_tokens"}
    body = {key: value for key, value in native.items() if key not in (*_FROM_CHAT, "max_tokens")}
    body |= {key: chat[key] for key in sorted(shared) if key in chat}
    if chat.get("max_tokens"):
        body["max_output_tokens"] = chat["max_tokens"]
    messages = chat["messages"]
    # Instructions must stay out of the input, which the engine carries over to later responses.
    if body.pop("instructions", None) and messages[0]["role"] == "system" and isinstance(messages[0]["content"], str):
        body["instructions"], messages = messages[0]["content"], messages[1:]
    return body | {"input": [item for message in messages for item in _items(message)]}


def _items(message: Json) -> Iterator[Json]:
    role, content = message["role"], message.get("content")
    if isinstance(content, list):
        content = (
            "".join(part.get("text", "") for part in content) if role == "assistant" else list(map(_part, content))
        )
    if reasoning := message.get("reasoning"):
        yield {
            "type": "reasoning",
            "id": "rs",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": reasoning}],
        }
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": content}
    elif content or not message.get("tool_calls"):
        yield {"role": role, "content": content or ""}
    for call in message.get("tool_calls") or ():
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _part(part: Json) -> Json:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    return {
        "type": "input_image",
        "image_url": part["image_url"]["url"],
        "detail": part["image_url"].get("detail", "auto"),
    }


def lost_in_chat(native: Mapping[str, Any]) -> list[str]:
    """The fields that ask for something which the chat route does not give."""
    asked = [key for key in ("include", "max_tool_calls", "store") if native.get(key)]
    return asked + ["truncation"] * (native.get("truncation") == "auto")
