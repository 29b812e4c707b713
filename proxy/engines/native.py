"""The interface for an engine that is better called on a route of its own than on its OpenAI-compatible one."""

from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

from proxy.core.conversation import Json


class ReplyTranslator(Protocol):
    """Turns the reply to one call into the reply that the OpenAI route would give."""

    def whole(self, reply: Json) -> Json: ...

    def chunks(self, lines: AsyncIterator[Json]) -> AsyncIterator[Json]:
        """Translates a stream, which the engine writes as one JSON object on each line."""


class NativeCall(NamedTuple):
    """One request in the engine's own format."""

    path: str
    body: Json
    translator: ReplyTranslator
