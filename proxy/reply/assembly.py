"""A plain reply, put together from the chunks of a stream."""

from collections.abc import AsyncIterator
from typing import Any

from proxy.core.conversation import Json
from proxy.engines.plain_reply import PlainReply
from proxy.reply import events

_GROWING = {"content", "text", "reasoning", "reasoning_content", "refusal", "arguments"}
_INDEXED = {"choices", "tool_calls"}
_TOTALS = {"usage", "timings"}  # Each replaces the one before it.
_RESULTS = ("response.completed", "response.incomplete", "response.failed")
_OPENAI = PlainReply()


class _Pieces(list[str]):
    """A text that is still growing. To join it once takes linear time, and to add to a string does not."""


class _ByIndex(dict[int, Json]):
    """The choices or the tool calls so far."""


async def assembled(stream: AsyncIterator[bytes], form: PlainReply = _OPENAI) -> Json:
    """Returns the reply in the `form` that the engine would have given it."""
    gathered: Json = {"choices": _ByIndex()}
    async for chunk in events.parsed(stream):
        _merge(gathered, chunk)
    whole: Json = _finished(gathered)
    whole["object"] = str(whole.get("object", "")).removesuffix(".chunk")
    for choice in whole["choices"]:
        if "delta" in choice:
            choice["message"] = _message(choice.pop("delta"), form)
    for path in form.completion_nulls if whole["object"] == "text_completion" else form.chat_nulls:
        _add_null(whole, *path.split("."))
    return whole


async def assembled_response(stream: AsyncIterator[bytes]) -> Json:
    """Returns the response that a stream of the Responses route ends with."""
    async for event in events.parsed(stream):
        if event["type"] in _RESULTS:
            return dict(event["response"])
    raise events.ended_early()


def _merge(whole: Json, piece: Json) -> None:
    for key, new in piece.items():
        old: Any = whole.get(key)
        if key in _INDEXED and isinstance(new, list):
            whole[key] = items = old or _ByIndex()
            for position, item in enumerate(new):
                _merge(items.setdefault(item.get("index", position), {}), item)
        elif key in _GROWING and isinstance(new, str):
            whole[key] = pieces = old or _Pieces()
            pieces.append(new)
        elif isinstance(new, dict) and key not in _TOTALS:
            whole[key] = old or {}
            _merge(whole[key], new)
        elif isinstance(new, list) and isinstance(old, list):
            old.extend(new)
        elif new or old is None:
            whole[key] = new


def _finished(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, _ByIndex):
        return [_finished(value[index]) for index in sorted(value)]
    if isinstance(value, dict):
        return {key: _finished(each) for key, each in value.items()}
    return value


def _message(delta: Json, form: PlainReply) -> Json:
    message = {"role": "assistant", **delta}
    if not message.get("content"):
        has_more = any(map(message.get, ("reasoning", "reasoning_content", "tool_calls")))
        message["content"] = form.empty_content_beside_more if has_more else form.empty_content
    if not form.numbers_tool_calls:
        for call in message.get("tool_calls") or ():
            call.pop("index", None)
    return message


def _add_null(value: Any, name: str, *deeper: str) -> None:
    for each in value if isinstance(value, list) else [value]:
        if not deeper:
            each.setdefault(name, None)
        elif each.get(name):
            _add_null(each[name], *deeper)
