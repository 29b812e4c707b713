"""A chat reply, and an error, in Anthropic's format."""

import json
from collections.abc import Iterator

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.engines import MATCHED_STOP_FIELDS
from proxy.formats.reply_writer import Block, Writer
from proxy.reply.endings import Ending

_ERROR_TYPES = {404: "not_found_error", 413: "request_too_large", 503: "overloaded_error"}
_TOO_LONG = "prompt is too long"  # Agents compact their history when an error begins with these words.
_CACHE_USAGE = {"cache_read_input_tokens": "cached_tokens", "cache_creation_input_tokens": "created_cache_tokens"}
_EARLY_STOPS = {Ending.CUT: "max_tokens", Ending.FILTERED: "refusal"}
_DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}


def error(failure: ProxyError) -> Json:
    details = failure.body()["error"]
    if failure.code is ErrorCode.CONTEXT_LENGTH_EXCEEDED and not failure.message.startswith(_TOO_LONG):
        details["message"] = f"{_TOO_LONG}: {failure.message}"
    kind = _ERROR_TYPES.get(failure.status) or ("api_error" if failure.status >= 500 else details["type"])
    return {"type": "error", "error": details | {"type": kind}}


def token_count(tokens: int, with_context_management: bool) -> Json:
    """The engine that counts for itself, vLLM, repeats the figure under `context_management`."""
    if with_context_management:
        return {"input_tokens": tokens, "context_management": {"original_input_tokens": tokens}}
    return {"input_tokens": tokens}


class MessagesWriter(Writer):
    """Writes a chat completion as a message of the Messages API, or as its events."""

    endings = (Ending.COMPLETE, *_EARLY_STOPS)

    def __init__(self, request: Json) -> None:
        super().__init__()
        self._stops = request.get("stop_sequences") or []

    def on_start(self) -> Iterator[Json]:
        yield {"type": "message_start", "message": self.result() | {"content": [], "stop_reason": None}}

    def on_block_start(self, block: Block) -> Iterator[Json]:
        yield {"type": "content_block_start", "index": block.index, "content_block": self._content(block)}

    def on_delta(self, block: Block, piece: str) -> Iterator[Json]:
        kind, key = _DELTAS[block.kind]
        yield {"type": "content_block_delta", "index": block.index, "delta": {"type": kind, key: piece}}

    def on_block_end(self, block: Block) -> Iterator[Json]:
        if block.kind == "reasoning":
            delta = {"type": "signature_delta", "signature": self.id}
            yield {"type": "content_block_delta", "index": block.index, "delta": delta}
        yield {"type": "content_block_stop", "index": block.index}

    def on_end(self) -> Iterator[Json]:
        yield {"type": "message_delta", "delta": self._stop(), "usage": self._usage(), **self.pages}
        yield {"type": "message_stop"}

    def on_error(self, failure: ProxyError) -> Iterator[Json]:
        yield error(failure)

    def result(self) -> Json:
        message = {"id": f"msg_{self.id}", "type": "message", "role": "assistant", "model": self.model}
        content = list(map(self._content, self.blocks)) or [{"type": "text", "text": ""}]
        return message | {"content": content, **self._stop(), "usage": self._usage(), **self.pages}

    def _stop(self) -> Json:
        matched = next(filter(None, map(self.last_choice.get, MATCHED_STOP_FIELDS)), None)
        if self.ending is not Ending.COMPLETE:
            reason = _EARLY_STOPS.get(self.ending)
        elif any(block.kind == "call" for block in self.blocks):
            reason = "tool_use"
        else:
            reason = "stop_sequence" if isinstance(matched, str) and matched in self._stops else "end_turn"
        return {"stop_reason": reason, "stop_sequence": matched if reason == "stop_sequence" else None, **self.cut}

    def _usage(self) -> Json:
        """Anthropic's input tokens are only those that were neither read from the cache nor written to it."""
        details = self.usage.get("prompt_tokens_details") or {}
        cache = {ours: details[theirs] for ours, theirs in _CACHE_USAGE.items() if details.get(theirs) is not None}
        return {
            "input_tokens": max(0, (self.usage.get("prompt_tokens") or 0) - sum(cache.values())),
            "output_tokens": self.usage.get("completion_tokens") or 0,
            **cache,
        }

    def _content(self, block: Block) -> Json:
        if block.kind == "text":
            return {"type": "text", "text": block.text}
        if block.kind == "reasoning":
            # Nothing checks the signature, but clients drop a block that has none.
            return {"type": "thinking", "thinking": block.text, "signature": self.id if block.pieces else ""}
        try:
            arguments = {**json.loads(block.text or "{}")}
        except (ValueError, TypeError):
            if self.ending is Ending.COMPLETE:
                raise ProxyError(ErrorCode.ENGINE_ERROR, "The model's tool call is not a JSON object.") from None
            arguments = {}  # `stop_reason` tells the client that the call was cut off.
        return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": arguments}
