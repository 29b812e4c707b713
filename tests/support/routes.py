"""Says a chat conversation in the words of the Responses and Messages routes, so that one test covers all three."""

import json

import pytest

from proxy.core.conversation import Route

CONVERSATION_ROUTES = [Route.CHAT, Route.RESPONSES, Route.MESSAGES]
on_every_route = pytest.mark.parametrize("route", CONVERSATION_ROUTES, ids=lambda route: route.name.lower())


def body_for(route, messages, max_tokens=16):
    if route is Route.RESPONSES:
        return {"input": [item for message in messages for item in _items(message)], "max_output_tokens": max_tokens}
    if route is Route.MESSAGES and messages[0]["role"] == "system":
        return {"system": _content(messages[0], _block), **body_for(route, messages[1:], max_tokens)}
    return {"messages": list(map(_turn, messages) if route is Route.MESSAGES else messages), "max_tokens": max_tokens}


def _content(message, translate):
    content = message["content"]
    return list(map(translate, content)) if isinstance(content, list) else content


def _items(message):
    content = _content(message, _input_part)
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
    elif content is not None:
        yield {"role": message["role"], "content": content}
    for call in message.get("tool_calls", ()):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _input_part(part):
    match part:
        case {"type": "text"}:
            return part | {"type": "input_text"}
        case {"image_url": {"url": url}}:
            return {"type": "input_image", "image_url": url, "detail": "auto"}
        case {"type": "file", "file": file}:
            return {"type": "input_file", **file}
    return part


def _turn(message):
    content = _content(message, _block)
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}
        return {"role": "user", "content": [result]}
    if "tool_calls" in message:
        content = list(map(_tool_use, message["tool_calls"]))
    return {"role": message["role"], "content": content}


def _tool_use(call):
    function = call["function"]
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": json.loads(function["arguments"])}


def _block(part):
    match part:
        case {"image_url": {"url": url}}:
            return {"type": "image", "source": {"type": "url", "url": url}}
        case {"type": "file", "file": {"file_data": url, "filename": name}}:
            mime, _, data = url.removeprefix("data:").partition(";base64,")
            return {"type": "document", "title": name, "source": {"type": "base64", "media_type": mime, "data": data}}
    return part
