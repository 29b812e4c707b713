"""Chats and completions on Ollama's own routes, which alone can be told not to truncate a prompt.

On its OpenAI routes, Ollama drops the oldest messages of a long prompt and then the start of the newest, and answers
200. With some models it reckons 768 tokens for any image, so it also drops images that would have fitted. Apart from
that, the translation here gives the same prompt, sampling options and reply as Ollama's own.
"""

import re
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any

from pydantic_core import from_json, to_json

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.inline_files import InlineFile
from proxy.core.json_values import dig
from proxy.engines.native import NativeCall

_OPTIONS = ("stop", "seed", "temperature", "top_p", "frequency_penalty", "presence_penalty")
_OPENAI_DEFAULTS = {"temperature": 1.0, "top_p": 1.0}  # On the OpenAI routes they replace the model's own.
_COMPLETION_DEFAULTS = {"frequency_penalty": 0.0, "presence_penalty": 0.0}  # On /v1/completions these do too.
# Ollama gives up after more than 30 tokens in a row that are equal but for white space, and names no reason.
_EQUAL_TOKENS = re.compile(r"\s{30}|\s*(\S.{0,127}?)(?:\s*\1){29}")  # It is matched against the reversed text.
_TAIL = 4096  # characters
GAVE_UP_ON_A_LOOP = "prediction aborted, token repeat limit reached"  # Newer versions end with this error instead.


def effort_of(request: Json) -> Any:
    return dig(request, "reasoning", "effort") or request.get("reasoning_effort")


def chat(request: Json) -> NativeCall:
    effort = effort_of(request)
    body = {
        **_common_fields(request),
        "messages": list(_messages(request["messages"])),
        "tools": request.get("tools"),
        "format": _format(request.get("response_format")),
        "think": False if effort == "none" else effort or None,
        "logprobs": request.get("logprobs"),
        "top_logprobs": request.get("top_logprobs"),
    }
    return NativeCall("/api/chat", _without_nulls(body), _Translator(request, is_chat=True))


def completion(request: Json) -> NativeCall:
    if not isinstance(request["prompt"], str):
        raise ProxyError(ErrorCode.INVALID_REQUEST, "Ollama takes one prompt, as text.").at("prompt")
    body = {**_common_fields(request), "prompt": request["prompt"], "suffix": request.get("suffix")}
    body["options"] = _COMPLETION_DEFAULTS | body["options"]
    return NativeCall("/api/generate", _without_nulls(body), _Translator(request, is_chat=False))


class _Translator:
    """Writes the reply to one request in OpenAI's format."""

    def __init__(self, request: Json, is_chat: bool) -> None:
        self._is_chat, self._model = is_chat, request.get("model")
        self._wants_usage = dig(request, "stream_options", "include_usage")
        self._id = ("chatcmpl-" if is_chat else "cmpl-") + secrets.token_hex(12)
        self._created = int(time.time())
        self._has_called_a_tool = False
        self._tail = ""  # the end of the model's text

    def whole(self, reply: Json) -> Json:
        return self._translated(reply, "chat.completion", "message", is_last=True) | {"usage": _usage(reply)}

    async def chunks(self, lines: AsyncIterator[Json]) -> AsyncIterator[Json]:
        line: Json = {}
        async for line in lines:
            if line.get("error") == GAVE_UP_ON_A_LOOP:
                line = {"model": self._model, "done": True, "done_reason": "repetition"}
            if line.get("error"):
                yield line
                return
            for chunk in self._chunks_of(line, is_last=bool(line.get("done"))):
                yield chunk
        if not line.get("done") and self._finish_reason(line):
            for chunk in self._chunks_of({"model": line.get("model")}, is_last=True):
                yield chunk

    def _chunks_of(self, line: Json, is_last: bool) -> Iterator[Json]:
        chunk = self._translated(line, "chat.completion.chunk", "delta", is_last)
        yield chunk
        if is_last and self._wants_usage:
            yield chunk | {"choices": [], "usage": _usage(line)}

    def _finish_reason(self, last: Json) -> str | None:
        if not last.get("done"):
            return "repetition" if _EQUAL_TOKENS.match(self._tail[::-1]) else None
        reason = last.get("done_reason")
        return "tool_calls" if reason == "stop" and self._has_called_a_tool else reason

    def _translated(self, reply: Json, chat_kind: str, message_key: str, is_last: bool) -> Json:
        output = {message_key: self._message(reply)} if self._is_chat else {"text": reply.get("response", "")}
        text = reply.get("response") or dig(reply, "message", "content") or dig(reply, "message", "thinking") or ""
        self._tail = (self._tail + text)[-_TAIL:]
        choice = {"index": 0, **output, "finish_reason": self._finish_reason(reply) if is_last else None}
        if reply.get("logprobs"):
            choice["logprobs"] = {"content": reply["logprobs"]}
        return {
            "id": self._id,
            "object": chat_kind if self._is_chat else "text_completion",
            "created": self._created,
            "model": reply.get("model"),
            "system_fingerprint": "fp_ollama",
            "choices": [choice],
        }

    def _message(self, reply: Json) -> Json:
        said = reply.get("message") or {}
        message = {"role": "assistant", "content": said.get("content", "")}
        if said.get("thinking"):
            message["reasoning"] = said["thinking"]
        if said.get("tool_calls"):
            message["tool_calls"] = list(map(_openai_call, said["tool_calls"]))
            self._has_called_a_tool = True
        return message


def _common_fields(request: Json) -> Json:
    options = {name: request.get(name) for name in _OPTIONS} | {"num_predict": request.get("max_tokens")}
    if isinstance(options["stop"], str):
        options["stop"] = [options["stop"]]
    return {
        "model": request.get("model"),
        "stream": bool(request.get("stream")),
        "truncate": False,
        "options": _OPENAI_DEFAULTS | _without_nulls(options),
    }


def _messages(messages: list[Json]) -> Iterator[Json]:
    """Each part becomes a message, as on the OpenAI route. Ollama's templates join those of one role again."""
    names: dict[Any, Any] = {}
    for message in messages:
        role, content = message["role"], message.get("content")
        calls = list(map(_native_call, message.get("tool_calls") or ()))
        names |= {call["id"]: call["function"]["name"] for call in calls if isinstance(call["id"], str)}
        fields = {"thinking": message.get("reasoning"), "tool_calls": calls or None}
        if role == "tool":
            call_id = message.get("tool_call_id")
            fields |= {"tool_call_id": call_id, "tool_name": message.get("name") or names.get(call_id)}
        *earlier, last = map(_piece, content) if content and isinstance(content, list) else [{"content": content or ""}]
        yield from ({"role": role, **piece} for piece in earlier)
        yield {"role": role, **last, **_without_nulls(fields)}


def _piece(part: Json) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"content": text}
        case {"type": "image_url", "image_url": {"url": InlineFile(files=files)}}:
            return {"images": [InlineFile(None, *files)]}
        case {"type": "input_audio", "input_audio": {"data": data}}:
            return {"images": [data]}  # Ollama tells a sound from an image by its bytes.
    raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, f"Ollama takes no part of type {part['type']}.", "messages")


def _native_call(call: Json) -> Json:
    try:
        arguments = from_json(dig(call, "function", "arguments"))
    except (ValueError, TypeError):
        arguments = ""
    if not isinstance(arguments, dict | None):
        raise ProxyError(
            ErrorCode.INVALID_REQUEST, "Ollama needs a tool call's arguments as a JSON object.", "messages"
        )
    return {"id": call.get("id"), "function": {"name": dig(call, "function", "name"), "arguments": arguments}}


def _openai_call(call: Json) -> Json:
    function = call["function"]
    return {
        "id": call.get("id", ""),
        "index": function.get("index", 0),
        "type": "function",
        "function": {"name": function["name"], "arguments": to_json(function["arguments"]).decode()},
    }


def _format(wanted: Any) -> Any:
    return "json" if dig(wanted, "type") == "json_object" else dig(wanted, "json_schema", "schema")


def _usage(reply: Json) -> Json:
    prompt, completion = reply.get("prompt_eval_count", 0), reply.get("eval_count", 0)
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def _without_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
