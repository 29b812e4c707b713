"""The words in a reply or a message, whichever route's format it is in. They are for people to read."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from proxy.core.json_values import dig

# These are the fields that hold text or lead to it, in the order in which a model writes them.
_FIELDS = (
    *("choices", "output", "message", "delta", "content_block", "content", "text", "refusal"),
    *("tool_calls", "function", "name", "arguments", "partial_json", "error"),
)


def answer_in(reply: str) -> str:
    """Returns the model's text and calls, or else its reasoning, or an error's message, or else the reply itself."""
    if reply.lstrip().startswith(("data:", "event:", ":")):
        return _streamed(reply, with_reasoning=False) or _streamed(reply, with_reasoning=True)
    whole = _parsed(reply)
    if not (isinstance(whole, dict) and whole.keys() & _FIELDS):
        return reply
    return text_in(whole) or text_in(whole, with_reasoning=True)


def error_in(reply: str) -> str:
    """Returns the message of the error that a reply or a stream ends with. It is empty if there is none."""
    for each in (_parsed(reply), *_events(reply)):
        if error := dig(each, "error") or dig(each, "response", "error") or (dig(each, "object") == "error" and each):
            return text_in(error) or json.dumps(error)
    return ""


def text_in(value: Any, with_reasoning: bool = False) -> str:
    return "\n".join(filter(None, _texts(value, with_reasoning)))


def _streamed(reply: str, with_reasoning: bool) -> str:
    choices: defaultdict[str, list[str]] = defaultdict(list)
    for event in _events(reply):
        if dig(event, "error", "message"):
            choices["error"] = [text_in(event["error"])]
        elif str(event.get("type", "delta")).endswith(("delta", "content_block_start")):  # Others repeat the text.
            for choice in event.get("choices") or [{**event, "index": 0}]:
                choices[str(dig(choice, "index"))] += _texts(choice, with_reasoning)
    return "\n".join(filter(None, map("".join, choices.values())))


def _texts(value: Any, with_reasoning: bool) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, with_reasoning)
    elif isinstance(value, dict) and (with_reasoning or "reasoning" not in str(value.get("type"))):
        reasoning = value.get("reasoning") or value.get("reasoning_content") or value.get("thinking")
        yield from _texts([reasoning if with_reasoning else None, *map(value.get, _FIELDS)], with_reasoning)
        if value.get("type") == "tool_use" and value.get("input"):
            yield json.dumps(value["input"], ensure_ascii=False)


def _events(reply: str) -> Iterator[dict[str, Any]]:
    for line in reply.split("\n"):
        if line.startswith("data:") and isinstance(event := _parsed(line.removeprefix("data:")), dict):
            yield event


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
