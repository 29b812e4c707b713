"""The routes that take either messages or a raw prompt, which goes through no chat template."""

from dataclasses import replace
from typing import Any

from proxy.core.conversation import Batch, Conversation, Route
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix
from proxy.formats import chat, embedding_inputs
from proxy.formats.schema import malformed


def parse_completion(body: Any, max_media_parts: int, fixes: list[Fix]) -> Conversation:
    return _raw(body, "prompt", Route.COMPLETIONS, fixes)


def parse_tokenize(body: Any, max_media_parts: int, fixes: list[Fix]) -> Conversation:
    if isinstance(body, dict) and "messages" in body:
        return chat.parse(body, max_media_parts, fixes, Route.TOKENIZE)
    key = "content" if isinstance(body, dict) and "content" in body else "prompt"  # The first is llama.cpp's name.
    return _raw(body, key, Route.TOKENIZE, fixes)


def parse_pooling(body: Any, max_media_parts: int, fixes: list[Fix], route: Route) -> Conversation | Batch:
    """For embeddings, pooling and classification. Conversations can come in `input` as well as in `messages`."""
    if not isinstance(body, dict):
        raise malformed("", "Expected a JSON object")
    if "messages" in body and "input" in body:
        raise malformed("input", "Give either input or messages")
    if route is Route.POOLING and "data" in body:
        message = "A plugin's input cannot be checked. To pass it on as it is, set --allow-route /pooling."
        raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message).at("data")
    key = "messages" if "messages" in body else "input"
    match body.get(key):
        case [[dict(), *_], *_]:
            return replace(chat.parse_batch(body, max_media_parts, fixes, route, key), join=embedding_inputs.joined)
        case [first, *_] if key == "input" and embedding_inputs.is_item(first):
            return embedding_inputs.parse_items(body, max_media_parts, fixes, route)
        case [dict(), *_]:
            return chat.parse(body, max_media_parts, fixes, route, key)
    if key == "messages":
        raise malformed(key, "Expected a list of at least one message")
    if embedding_inputs.has_data_url(body.get(key)):
        return embedding_inputs.parse_data_urls(body, max_media_parts, fixes, route)
    return _raw(body, key, route, fixes)


def _raw(body: Any, key: str, route: Route, fixes: list[Fix]) -> Conversation:
    fields = chat.fields_beside(body)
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
