"""The response to a `NativeCall`, made to look like that of the OpenAI route, so that the relay need not know."""

from collections.abc import AsyncIterator

from pydantic_core import to_json

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.engines.native import ReplyTranslator
from proxy.exchange.relay import run_filter
from proxy.reply import events
from proxy.upstreams import client


class Translated(client.Response):
    """Stands in for the response, which its attempt still closes."""

    def __init__(self, response: client.Response, translator: ReplyTranslator) -> None:
        self.status, self.headers = response.status, response.headers
        self._original, self._translator = response, translator

    @property
    def is_stream(self) -> bool:
        return self.headers.get("content-type", "").startswith("application/x-ndjson")

    async def read(self) -> bytes:
        return await run_filter(self._whole, await self._original.read())

    async def chunks(self) -> AsyncIterator[bytes]:
        """There is no closing event, so the relay can tell from the last chunk whether the stream broke off."""
        async for chunk in self._translator.chunks(self._lines()):
            yield events.encode(chunk)

    def _whole(self, content: bytes) -> bytes:
        return to_json(self._translator.whole(_object(content)))

    async def _lines(self) -> AsyncIterator[Json]:
        pending = b""
        async for piece in self._original.chunks():
            *lines, pending = (pending + piece).split(b"\n")
            for line in lines:
                yield _object(line)


def _object(content: bytes) -> Json:
    value = client.parsed(content)
    if not isinstance(value, dict):
        raise ProxyError(ErrorCode.ENGINE_ERROR, "The engine's answer is not a completion.")
    return value
