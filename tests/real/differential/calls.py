"""The generating routes through the official clients. Each call returns plain data, with a stream put back together.

Where a stream's chunks begin and end does not matter to a client, so that is all that the reassembly discards.
"""

from collections import defaultdict
from itertools import groupby

MAX_TOKENS = 250  # The proxy streams a plain call from the engine only if its answer could be this long.
# The fields of a chunk that continue those of the chunks before it. Any other field replaces its earlier value.
CONTINUED = {"content", "reasoning", "reasoning_content", "refusal", "text", "arguments", "name"}


def chat(side, *messages, stream=False, **fields):
    fields = {"max_tokens": MAX_TOKENS} | fields
    if stream:
        fields.setdefault("stream_options", {"include_usage": True})
    reply = side.openai.chat.completions.create(
        model=side.model, messages=list(messages), stream=stream, extra_body=_given(fields)
    )
    return _joined(reply) if stream else _data(reply)


def complete(side, prompt, stream=False, **fields):
    fields = {"max_tokens": MAX_TOKENS} | fields
    if stream:
        fields.setdefault("stream_options", {"include_usage": True})
    reply = side.openai.completions.create(model=side.model, prompt=prompt, stream=stream, extra_body=_given(fields))
    return _joined(reply) if stream else _data(reply)


def respond(side, items, stream=False, **fields):
    fields = {"max_output_tokens": MAX_TOKENS} | fields
    reply = side.openai.responses.create(model=side.model, input=items, stream=stream, extra_body=_given(fields))
    return response_events(reply) if stream else _data(reply)


def response_events(stream):
    """Returns the last response of a stream, with the order of its events and the text of each kind of delta."""
    events = [_data(event) for event in stream]
    deltas = defaultdict(str)
    for event in events:
        if "delta" in event:
            deltas[f"{event['type']} {event['output_index']}"] += event["delta"]
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    order = [kind for kind, _ in groupby(event["type"] for event in events)]
    return events[-1].get("response", {}) | {"events": order, "deltas": deltas, "finished_items": items}


def message(side, *messages, stream=False, max_tokens=MAX_TOKENS, **fields):
    request = {"model": side.model, "messages": list(messages), "max_tokens": max_tokens, "extra_body": fields}
    if not stream:
        return _data(side.anthropic.messages.create(**request))
    with side.anthropic.messages.stream(**request) as events:
        start = _data(next(events).message.usage)
        start.pop("output_tokens", None)  # it depends on where the first chunk ends
        return _data(events.get_final_message()) | {"usage_at_start": start}


def twice(call, *arguments, **fields):
    """Returns the reply to a call that has found its own prompt in the prefix cache."""
    call(*arguments, **fields)
    return call(*arguments, **fields)


def _given(fields):
    return {name: value for name, value in fields.items() if value is not None}


def _data(model):
    return model.to_dict(mode="json", warnings=False)


def _joined(chunks):
    whole = {}
    for chunk in chunks:
        _merge(whole, _data(chunk))
    return whole


def _merge(whole, piece):
    for name, value in piece.items():
        if value in (None, "", []):
            continue
        if isinstance(value, dict):
            _merge(whole.setdefault(name, {}), value)
        elif name in ("choices", "tool_calls"):
            for item in value:
                _merge(whole.setdefault(name, {}).setdefault(item["index"], {}), item)
        elif name in whole and (name in CONTINUED or isinstance(value, list)):
            whole[name] += value
        else:
            whole[name] = value
