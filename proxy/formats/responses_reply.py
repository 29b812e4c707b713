"""A chat reply in the Responses format."""

import time
from collections.abc import Iterator
from itertools import count

from proxy.core.conversation import Json
from proxy.core.errors import ProxyError
from proxy.core.json_values import dig
from proxy.engines.responses import flat_name
from proxy.formats import responses
from proxy.formats.reply_writer import Block, Writer
from proxy.reply.endings import Ending

_ECHOED: Json = {
    **dict.fromkeys(("instructions", "max_output_tokens", "metadata", "reasoning", "temperature", "text", "top_p")),
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "tools": [],
}
_INCOMPLETE = {Ending.CUT: "max_output_tokens", Ending.FILTERED: "content_filter", Ending.UNKNOWN: None}
_EVENTS = {
    "text": "response.output_text",
    "reasoning": "response.reasoning_text",
    "call": "response.function_call_arguments",
}


class ResponsesWriter(Writer):
    """Writes a chat completion as a response of the Responses API, or as its events."""

    endings = (Ending.COMPLETE, *_INCOMPLETE)

    def __init__(self, request: Json) -> None:
        super().__init__()
        self._echo = {key: default if request.get(key) is None else request[key] for key, default in _ECHOED.items()}
        self._namespaced = {
            flat_name(namespace, tool.get("name")): {"namespace": namespace, "name": tool.get("name")}
            for namespace, tool in responses.functions(self._echo["tools"])
            if namespace
        }
        self._created = int(time.time())
        self._numbers = count()

    def on_start(self) -> Iterator[Json]:
        response = self.result() | {"status": "in_progress", "incomplete_details": None, "usage": None}
        yield self._event("response.created", response=response)
        yield self._event("response.in_progress", response=response)

    def on_block_start(self, block: Block) -> Iterator[Json]:
        item: Json = self._item(block) | {"status": "in_progress"} | ({} if block.kind == "call" else {"content": []})
        yield self._event("response.output_item.added", output_index=block.index, item=item)
        if block.kind != "call":
            yield self._event("response.content_part.added", **self._place(block), part=_part(block))

    def on_delta(self, block: Block, piece: str) -> Iterator[Json]:
        yield self._event(f"{_EVENTS[block.kind]}.delta", **self._place(block), delta=piece, logprobs=[])

    def on_block_end(self, block: Block) -> Iterator[Json]:
        done, place = f"{_EVENTS[block.kind]}.done", self._place(block)
        if block.kind == "call":
            yield self._event(done, **place, name=self._name(block)["name"], arguments=block.text)
        else:
            yield self._event(done, **place, text=block.text, logprobs=[])
            yield self._event("response.content_part.done", **place, part=_part(block))
        yield self._event("response.output_item.done", output_index=block.index, item=self._item(block))

    def on_end(self) -> Iterator[Json]:
        yield self._event(f"response.{self._status}", response=self.result())

    def on_error(self, failure: ProxyError) -> Iterator[Json]:
        # The official client raises only on a nested error.
        yield self._event("error", code=failure.code, message=failure.message, param=failure.param, **failure.body())

    def result(self) -> Json:
        prompt, answer = self.usage.get("prompt_tokens") or 0, self.usage.get("completion_tokens") or 0
        cached = dig(self.usage, "prompt_tokens_details", "cached_tokens") or 0
        return {
            "id": f"resp_{self.id}",
            "object": "response",
            "created_at": self._created,
            "model": self.model,
            "status": self._status,
            "error": None,
            "incomplete_details": {"reason": _INCOMPLETE[self.ending]} if self.ending in _INCOMPLETE else None,
            "output": list(map(self._item, self.blocks)),
            "store": False,
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
                "output_tokens": answer,
                "output_tokens_details": {
                    "reasoning_tokens": dig(self.usage, "completion_tokens_details", "reasoning_tokens") or 0
                },
                "total_tokens": prompt + answer,
            },
            **self._echo,
            **self.cut,
            **self.pages,
        }

    @property
    def _status(self) -> str:
        return "completed" if self.ending is Ending.COMPLETE else "incomplete"

    def _item(self, block: Block) -> Json:
        item = {
            "id": self._place(block)["item_id"],
            "status": self._status if block is self.blocks[-1] else "completed",
        }
        if block.kind == "call":
            return item | {
                "type": "function_call",
                "call_id": block.call_id,
                **self._name(block),
                "arguments": block.text,
            }
        kind: Json = (
            {"type": "message", "role": "assistant"} if block.kind == "text" else {"type": "reasoning", "summary": []}
        )
        return item | kind | {"content": [_part(block)]}

    def _name(self, call: Block) -> Json:
        return self._namespaced.get(call.name) or {"name": call.name}

    def _place(self, block: Block) -> Json:
        return {"item_id": f"item_{self.id}_{block.index}", "output_index": block.index, "content_index": 0}

    def _event(self, kind: str, **values: object) -> Json:
        return {"type": kind, "sequence_number": next(self._numbers), **values}


def _part(block: Block) -> Json:
    if block.kind == "reasoning":
        return {"type": "reasoning_text", "text": block.text}
    return {"type": "output_text", "text": block.text, "annotations": []}
