"""A plain completion, put together from the chunks of a stream."""

from collections.abc import AsyncIterator
from typing import Any

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.reply import events

_GROWING = {"content", "text", "reasoning", "reasoning_content", "refusal", "arguments"}


async def assembled(stream: AsyncIterator[bytes]) -> Json:
    whole: Json = {}
    async for chunk in events.parsed(stream):
        if error := chunk.get("error"):
            raise ProxyError(ErrorCode(error["code"]), error["message"], error["param"])
        _merge(whole, chunk)
    for choice in whole.get("choices", ()):
        if "delta" in choice:
            choice["message"] = message = {"role": "assistant", "content": None, **choice.pop("delta")}
            for call in message.get("tool_calls") or ():
                call.pop("index", None)
    whole["choices"] = sorted(whole.get("choices", ()), key=lambda choice: choice.get("index", 0))
    return whole | {"object": str(whole.get("object", "")).removesuffix(".chunk")}


def _merge(whole: Json, piece: Json) -> None:
    for key, new in piece.items():
        old: Any = whole.get(key)
        if old is None or key == "usage":
            whole[key] = old if new is None else new
        elif isinstance(old, dict) and isinstance(new, dict):
            _merge(old, new)
        elif key in ("choices", "tool_calls"):
            for item in new or ():
                if same := next((each for each in old if each.get("index") == item.get("index")), None):
                    _merge(same, item)
                else:
                    old.append(item)
        elif (isinstance(old, list) or key in _GROWING) and type(new) is type(old):
            whole[key] += new
        elif new:
            whole[key] = new
