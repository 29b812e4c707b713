"""Server-sent events, as bytes."""

from collections.abc import AsyncIterator
from typing import Any

from pydantic_core import from_json, to_json

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError

DONE = b"[DONE]"
LONG = 65_536  # A reply or an event with more bytes than this is filtered in a thread.
_LONGEST_EVENT = 64 << 20


async def split(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    """The events that each read completes, without the blank line that ends them."""
    pending = b""
    async for chunk in chunks:
        *events, pending = (pending + chunk).replace(b"\r\n", b"\n").split(b"\n\n")
        if len(pending) > _LONGEST_EVENT:
            raise ProxyError(ErrorCode.ENGINE_ERROR, "The engine's stream is not made of events.")
        if events:
            yield events
    if pending.strip():
        yield [pending.strip()]


def ended_early() -> ProxyError:
    return ProxyError(ErrorCode.ENGINE_ERROR, "The engine's stream ended before the answer did.")


def data_of(event: bytes) -> bytes | None:
    """None for a comment."""
    if b"\n" not in event:
        return event[5:].strip() if event.startswith(b"data:") else None
    lines = [line[5:].strip() for line in event.split(b"\n") if line.startswith(b"data:")]
    return b"\n".join(lines) if lines else None


def encode(value: Any) -> bytes:
    return b"data: " + (value if isinstance(value, bytes) else to_json(value)) + b"\n\n"


def named(value: Json) -> bytes:
    """An event of the formats that repeat its type on a line of its own."""
    return f"event: {value['type']}\n".encode() + encode(value)


async def parsed(stream: AsyncIterator[bytes]) -> AsyncIterator[Json]:
    """The chunks of a stream that a `ReplyProcessor` has checked."""
    async for batch in split(stream):
        for event in batch:
            if (data := data_of(event)) and data != DONE:
                yield from_json(data)
