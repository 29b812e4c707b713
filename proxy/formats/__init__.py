"""The formats in which clients speak: chat, Responses, Messages, raw prompts and retrieval.

Each route has a `Format`. Its parser reads a body into a `Conversation`, or into a `Batch` of them, which is all that
the stages see. Where the engine is called in another format, its `Writer` translates the reply back.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from proxy.core.conversation import Batch, Conversation, Json, Route
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix
from proxy.core.json_values import without
from proxy.core.request_options import FIELD
from proxy.engines.failures import EngineError
from proxy.formats import chat, messages, messages_reply, raw, request_options, responses, responses_reply, retrieval
from proxy.formats.reply_writer import Writer
from proxy.settings.schema import SanitizerSettings


@dataclass(frozen=True)
class Format:
    """How one route is read and answered."""

    parse: Callable[[Any, int, list[Fix]], Conversation | Batch]
    writer: Callable[[Json], Writer] | None = None  # Given the client's body, it rewrites a reply of the chat route.
    restore: Callable[[Json, bytes], bytes] | None = None  # It puts the client's input back into a reply that has it.
    error_shape: Callable[[ProxyError], Json] = ProxyError.body
    own_names: Mapping[str, str] = field(default_factory=dict)  # by the chat route's name for the field

    def read(self, body: Any, settings: SanitizerSettings, fixes: list[Fix]) -> Conversation | Batch:
        """Parses a body. A list of conversations that is too long is refused before the work of parsing it."""
        for key in ("messages", "input") if isinstance(body, dict) else ():
            match body.get(key):
                case [[dict(), *_], *_] as conversations:
                    _check_batch_size(len(conversations), settings.max_batch_size, key)
        request = self._with_options(body, settings.max_media_parts, fixes)
        if isinstance(request, Batch):
            _check_batch_size(len(request.items), settings.max_batch_size, None)
        return request

    def _with_options(self, body: Any, max_media_parts: int, fixes: list[Fix]) -> Conversation | Batch:
        """The proxy's own field is taken out first, so that no format can pass it on to the engine."""
        if not isinstance(body, dict) or FIELD not in body:
            return self.parse(body, max_media_parts, fixes)
        options = request_options.parse(body[FIELD])
        request = self.parse(without(body, FIELD), max_media_parts, fixes)
        if isinstance(request, Conversation):
            return replace(request, options=options)
        if options.pages:
            message = f"{FIELD}.pages works only in a request that holds one conversation."
            raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message, f"{FIELD}.pages")
        return replace(request, items=tuple(replace(item, options=options) for item in request.items))

    def error(self, failure: ProxyError) -> Json:
        """The body of an error, whose `param` is a field that the client has."""
        param = failure.param
        name = re.split(r"[.\[]", param or "")[0]
        # The proxy's paths into the input are the client's already, but the engine's are into what it was sent.
        if name in self.own_names and (name == param or isinstance(failure, EngineError)):
            param = self.own_names[name]
        return self.error_shape(ProxyError(failure.code, failure.message, param, status=failure.status))


def _check_batch_size(size: int, limit: int, param: str | None) -> None:
    if size > limit:
        message = f"The request has {size} inputs, and the limit is {limit} (--max-batch-size). Send them in several."
        raise ProxyError(ErrorCode.INVALID_REQUEST, message, param)


_MESSAGES_NAMES = {
    "messages": "messages",
    "tools": "tools",
    "stop": "stop_sequences",
    "stop_token_ids": "stop_sequences",
    "max_completion_tokens": "max_tokens",
    "thinking_token_budget": "thinking.budget_tokens",
    "reasoning_effort": "output_config.effort",
    "response_format": "output_config.format",
}
_RESPONSES_NAMES = {
    "messages": "input",
    "tools": "tools",
    "max_tokens": "max_output_tokens",
    "reasoning_effort": "reasoning.effort",
    "response_format": "text.format",
}

FORMATS = {
    Route.CHAT: Format(chat.parse),
    Route.COMPLETIONS: Format(raw.parse_completion),
    Route.RESPONSES: Format(responses.parse, responses_reply.ResponsesWriter, own_names=_RESPONSES_NAMES),
    Route.MESSAGES: Format(
        messages.parse, messages_reply.MessagesWriter, error_shape=messages_reply.error, own_names=_MESSAGES_NAMES
    ),
    Route.COUNT_TOKENS: Format(messages.parse_count, error_shape=messages_reply.error, own_names=_MESSAGES_NAMES),
    Route.CHAT_BATCH: Format(chat.parse_batch),
    Route.TOKENIZE: Format(raw.parse_tokenize),
    Route.COHERE_EMBED: Format(retrieval.parse_cohere_embed, restore=retrieval.with_clients_texts),
    **{
        route: Format(partial(raw.parse_pooling, route=route))
        for route in (Route.EMBEDDINGS, Route.POOLING, Route.CLASSIFY)
    },
    **{route: Format(partial(retrieval.parse_scoring, route=route)) for route in (Route.SCORE, Route.SCORE_V1)},
    **{
        route: Format(partial(retrieval.parse_scoring, route=route), restore=retrieval.with_clients_documents)
        for route in (Route.RERANK, Route.RERANK_V1, Route.RERANK_V2)
    },
}
