"""`/v1/completions` and `/v1/embeddings`, whose text goes through no chat template."""

from dataclasses import replace
from typing import Any

from proxy.api.formats import chat
from proxy.api.schema import SamplingFields, malformed, validate
from proxy.conversation import Conversation, Route
from proxy.fixes import Fix


def parse_completion(body: Any, max_media_parts: int, fixes: list[Fix]) -> Conversation:
    return _raw(body, "prompt", Route.COMPLETIONS, fixes)


def parse_embedding(body: Any, max_media_parts: int, fixes: list[Fix]) -> Conversation:
    if isinstance(body, dict) and "messages" in body:
        if "input" in body:
            raise malformed("input", "Give either input or messages")
        # All of it is what the vector stands for, so none of it may be evicted.
        return replace(chat.parse(body, max_media_parts, fixes, has_history=False), route=Route.EMBEDDINGS)
    return _raw(body, "input", Route.EMBEDDINGS, fixes)


def _raw(body: Any, key: str, route: Route, fixes: list[Fix]) -> Conversation:
    if isinstance(body, dict) and route is Route.COMPLETIONS and body.get("max_tokens") == 0:  # to score a prompt
        fields = chat.checked_fields(body | {"max_tokens": None}) | {"max_tokens": 0}
    else:
        validate(SamplingFields, body, "")
        fields = chat.checked_fields(body)
    if not _is_text_or_ids(fields.get(key)):
        raise malformed(key, "Expected text or token ids, or a list of either")
    return Conversation((), fields, tuple(fixes), route)


def _is_text_or_ids(value: Any) -> bool:
    def is_ids(item: Any) -> bool:
        return isinstance(item, list) and all(isinstance(token, int) for token in item)

    return (
        isinstance(value, str)
        or is_ids(value)
        or (isinstance(value, list) and all(isinstance(i, str) or is_ids(i) for i in value))
    )
