"""A request as plain data in the chat route's form, which can be edited and then sent on any generating route."""

import json
from dataclasses import dataclass, field, replace

from tests.real.differential import calls
from tests.real.differential.cases.messages import image_block
from tests.support.requests import text, user

OMITTED = "[image omitted]\n"


@dataclass(frozen=True)
class Request:
    """It is a case: call it with a `Side`."""

    messages: list[dict]
    fields: dict = field(default_factory=dict)
    max_tokens: int | None = None
    stream: bool = False
    route: str = "chat"

    def __call__(self, side):
        return SENDERS[self.route](side, self)

    @property
    def older_pictures(self):
        """The images before the last assistant message. The others belong to the newest turn."""
        answers = [index for index, message in enumerate(self.messages) if message["role"] == "assistant"]
        parts = [part for message in self.messages[: max(answers, default=0)] for part in _parts(message)]
        return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]

    @property
    def margin(self):
        """The tokens by which the proxy may overrate the prompt, since a seam between parts can split a token."""
        contents = [[part["type"] for part in _parts(message)] for message in self.messages]
        return 2 * sum(kinds.count("image_url") + max(0, kinds.count("text") - 1) for kinds in contents)

    def with_pictures(self, stand_ins):
        """Replaces each image that is a key of `stand_ins`, with the placeholder text where the value is None."""

        def swapped(part):
            if part["type"] != "image_url":
                return part
            url = stand_ins.get(part["image_url"]["url"], part["image_url"]["url"])
            return part | {"image_url": part["image_url"] | {"url": url}} if url else text(OMITTED)

        messages = [
            message | {"content": [*map(swapped, message["content"])]}
            if isinstance(message["content"], list)
            else message
            for message in self.messages
        ]
        return replace(self, messages=messages)

    def with_text(self, old, new):
        written = json.dumps({"messages": self.messages, "fields": self.fields}, ensure_ascii=False)
        return replace(self, **json.loads(written.replace(old, new)))


def _parts(message):
    content = message["content"]
    return [text(content)] if isinstance(content, str) else content or []


def _functions(request):
    return [tool["function"] for tool in request.fields.get("tools", [])]


def _as_chat(side, request):
    return calls.chat(side, *request.messages, stream=request.stream, max_tokens=request.max_tokens, **request.fields)


def _as_messages(side, request):
    fields, turns = dict(request.fields), []
    if "tools" in fields:
        fields["tools"] = [
            {"name": each["name"], "description": each["description"], "input_schema": each["parameters"]}
            for each in _functions(request)
        ]
    for message in request.messages:
        blocks = [image_block(part["image_url"]["url"]) if "image_url" in part else part for part in _parts(message)]
        for call in message.get("tool_calls", []):
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
        if message["role"] == "system":
            fields["system"] = blocks
        elif message["role"] == "tool":
            turns.append(user({"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks}))
        else:
            turns.append({"role": message["role"], "content": blocks})
    return calls.message(side, *turns, stream=request.stream, max_tokens=request.max_tokens, **fields)


def _input_part(part):
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    image = part["image_url"]
    return {"type": "input_image", "image_url": image["url"], "detail": image.get("detail", "auto")}


def _as_responses(side, request):
    fields, items = dict(request.fields), []
    if "tools" in fields:
        fields["tools"] = [{"type": "function", **each} for each in _functions(request)]
    for message in request.messages:
        content = message["content"]
        if isinstance(content, list):
            content = [*map(_input_part, content)]
        if message["role"] == "tool":
            items.append({"type": "function_call_output", "call_id": message["tool_call_id"], "output": content})
        elif content:
            items.append({"role": message["role"], "content": content})
        for call in message.get("tool_calls", []):
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    return calls.respond(side, items, stream=request.stream, max_output_tokens=request.max_tokens, **fields)


SENDERS = {"chat": _as_chat, "messages": _as_messages, "responses": _as_responses}
