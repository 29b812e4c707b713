"""An engine's reply, checked and filtered. Bytes that need no change are passed on as they came."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable

from pydantic_core import from_json, to_json

from proxy.conversation import Json
from proxy.errors import ErrorCode, ProxyError
from proxy.reply import events
from proxy.reply.choices import ReplyFilter
from proxy.sanitize.plan import Plan


class Relay:
    """It keeps nothing of the plan's images, so that a long stream does not hold their memory."""

    def __init__(self, plan: Plan, on_usage: Callable[[int], None]) -> None:
        self._dialect = plan.model.dialect
        self._filter = ReplyFilter(plan)
        self._on_usage = on_usage
        self._wants_usage = bool((plan.fields.get("stream_options") or {}).get("include_usage"))
        self._unlimited = plan.max_tokens is None
        self._last: Json | None = None
        self._begun = False  # there has been more than the role, which engines send even before a failure

    def whole(self, content: bytes) -> bytes:
        reply = self._checked(content)
        return to_json(reply) if self._filter.apply(reply) else content

    async def stream(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
        """Raises a failure that comes before any output. After that, it ends the stream with an error event."""
        out: list[bytes] = []
        try:
            async for batch in events.split(chunks):
                for event in batch:
                    data = events.data_of(event)
                    self._begun |= not data  # a comment is there to keep the client's connection alive
                    if data != events.DONE:
                        out.append(event + b"\n\n" if not data else self._filtered(event, data))
                    # Usage comes at the engine's own end. Unless it is wanted, leaving now frees the GPU.
                    if data == events.DONE or (self._filter.cut_short and not self._wants_usage):
                        yield b"".join([*out, self._ending()])
                        return
                if self._begun and any(out):
                    yield b"".join(out)
                    out = []
            if not self._filter.finished:
                raise ProxyError(ErrorCode.ENGINE_ERROR, "The engine's stream ended before the answer did.")
            yield b"".join([*out, self._ending()])
        except ProxyError as error:
            if not self._begun:
                raise
            yield b"".join([*out, self._held_back(), events.of(error.body()), events.of(events.DONE)])

    def _filtered(self, event: bytes, data: bytes) -> bytes:
        self._last = chunk = self._checked(data, opening=not self._begun)
        self._begun = self._begun or any(map(_says_something, chunk.get("choices") or ()))
        if not self._filter.apply(chunk):
            return event + b"\n\n"
        return events.of(chunk) if chunk["choices"] or chunk.get("usage") else b""

    def _ending(self) -> bytes:
        return self._held_back() + events.of(events.DONE)

    def _held_back(self) -> bytes:
        choices = self._filter.held_back()
        return events.of({**self._last, "choices": choices, "usage": None}) if choices and self._last else b""

    def _checked(self, content: bytes, opening: bool = False) -> Json:
        try:
            reply = from_json(content)
        except ValueError:
            reply = None
        if not _is_completion(reply):
            raise ProxyError(ErrorCode.ENGINE_ERROR, "The engine's answer is not a chat completion.")
        assert isinstance(reply, dict)
        if failure := self._dialect.failure_in(reply, unlimited_opening=opening and self._unlimited):
            raise failure
        if isinstance(tokens := (reply.get("usage") or {}).get("prompt_tokens"), int):
            self._on_usage(tokens)
        return reply


def _says_something(choice: Json) -> bool:
    return bool(choice.get("finish_reason")) or any(v for key, v in choice.get("delta", {}).items() if key != "role")


def _is_completion(reply: object) -> bool:
    """Only as far as the filters rely on it."""
    if not isinstance(reply, dict) or not isinstance(reply.get("usage") or {}, dict):
        return False
    choices = reply.get("choices") or []
    if not isinstance(choices, list) or not all(isinstance(choice, dict) for choice in choices):
        return False
    said = [choice.get("message", choice.get("delta", {})) for choice in choices]
    return all(isinstance(item, dict) and isinstance(item.get("content") or "", str) for item in said)
