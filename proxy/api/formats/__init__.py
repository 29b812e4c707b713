"""Each wire format: its body as a `Conversation`, and for those that go by way of the chat route, its reply."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from proxy.api.formats import chat, messages, messages_reply, raw, responses, responses_reply
from proxy.api.formats.bridge import Writer
from proxy.conversation import Conversation, Json, Route
from proxy.errors import ProxyError
from proxy.fixes import Fix


@dataclass(frozen=True)
class Format:
    parse: Callable[[Any, int, list[Fix]], Conversation]
    writer: Callable[[Json], Writer] | None = None  # given the client's body
    error: Callable[[ProxyError], Json] = ProxyError.body


FORMATS = {
    Route.CHAT: Format(chat.parse),
    Route.COMPLETIONS: Format(raw.parse_completion),
    Route.EMBEDDINGS: Format(raw.parse_embedding),
    Route.RESPONSES: Format(responses.parse, responses_reply.ResponsesWriter),
    Route.MESSAGES: Format(messages.parse, messages_reply.MessagesWriter, messages_reply.error),
}
