"""A sanitized Responses request, which is held as a chat body, in the form of the route that it will take."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix, FixCode
from proxy.core.json_values import without

OWN_ROUTE_ONLY = ("previous_response_id", "conversation", "background", "prompt", "top_logprobs")
TOOL_SEARCH_OUTPUT = "tool_search_output"
_FROM_CHAT = ("model", "stop", "stop_token_ids", "chat_template_kwargs", "mm_processor_kwargs")


def flat_name(namespace: str | None, name: Any) -> Any:
    """Returns the name by which the model knows a function in a namespace, spelled as vLLM spells it."""
    return f"{namespace}__{name}" if namespace else name


def can_carry(chat: Json) -> bool:
    lists = (message for message in chat["messages"] if isinstance(message.get("content"), list))
    kinds = {(message["role"] == "assistant", part["type"]) for message in lists for part in message["content"]}
    carried = {(True, "text"), (False, "text"), (False, "image_url"), (False, TOOL_SEARCH_OUTPUT)}
    return "chat_template" not in chat and kinds <= carried


def written(chat: Json, native: Mapping[str, Any], defaults: Mapping[str, Any]) -> Json:
    """Writes the body for the engine's Responses route. `native` is the client's own body, without its input."""
    shared = {*_FROM_CHAT, *defaults} - {"max_tokens"}
    body = without(native, *_FROM_CHAT, "max_tokens")
    body |= {key: chat[key] for key in sorted(shared) if key in chat}
    if chat.get("max_tokens"):
        body["max_output_tokens"] = chat["max_tokens"]
    messages = chat["messages"]
    # Instructions must stay out of the input, which the engine carries over to later responses.
    if body.pop("instructions", None) and messages[0]["role"] == "system" and isinstance(messages[0]["content"], str):
        body["instructions"], messages = messages[0]["content"], messages[1:]
    items = [item for message in messages for item in _items(message)]
    if chat.get("continue_final_message") and items:
        items[-1]["status"] = "incomplete"
    return body | {"input": items}


def _items(message: Json) -> Iterator[Json]:
    role, content = message["role"], message.get("content")
    if isinstance(content, list) and content and content[0]["type"] == TOOL_SEARCH_OUTPUT:
        yield content[0]
        return
    if isinstance(content, list):
        if role == "assistant":
            content = "".join(part.get("text", "") for part in content)
        else:
            content = list(map(_part, content))
    reasoning = message.get("reasoning")
    if reasoning:
        yield {
            "type": "reasoning",
            "id": "rs",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": reasoning}],
        }
    if role == "tool":
        yield {"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": content}
    elif content is not None or not (reasoning or message.get("tool_calls")):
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


def for_chat_route(chat: Json, native: Mapping[str, Any], fixes: list[Fix]) -> Json:
    """Writes the body for the chat route instead. What that route lacks is refused or reported."""
    for key in filter(native.get, OWN_ROUTE_ONLY):
        message = f"{key} needs the engine's own Responses route, which cannot carry this request. Send it without."
        raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message, key)
    lost = [key for key in ("include", "max_tool_calls", "store") if native.get(key)]
    if native.get("truncation") == "auto":
        lost.append("truncation")
    for index, tool in enumerate(native.get("tools") or ()):
        if tool.get("type") not in ("function", "namespace"):
            lost.append(f"tools[{index}]")
    fixes.extend(Fix(FixCode.FIELD_DROPPED, path, "the chat route has nothing like it") for path in lost)
    return chat | {"messages": list(map(_chat_message, chat["messages"]))}


def _chat_message(message: Json) -> Json:
    match message:
        case {"content": [{"type": str(kind), "tools": tools}]} if kind == TOOL_SEARCH_OUTPUT:
            return message | {"content": json.dumps(tools, ensure_ascii=False)}
        case {"tool_calls": list(calls)}:
            return message | {"tool_calls": list(map(_flat_call, calls))}
    return message


def _flat_call(call: Json) -> Json:
    function = dict(call["function"])
    function["name"] = flat_name(function.pop("namespace", None), function["name"])
    return call | {"function": function}
