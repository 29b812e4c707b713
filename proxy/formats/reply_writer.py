"""A chat reply as a run of blocks (reasoning, text, calls), which is how the other formats think of one."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from pydantic_core import from_json, to_json

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.request_options import FIELD
from proxy.reply import events
from proxy.reply.channel import CUT_FIELD
from proxy.reply.endings import Ending, ending_of


@dataclass
class Block:
    """One run of an answer: its reasoning, its text or a tool call."""

    kind: Literal["reasoning", "text", "call"]
    index: int
    call_id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class Writer(ABC):
    """Writes one reply. Subclasses give the events for each step, and the whole."""

    endings: ClassVar[Collection[Ending]]  # The format can tell these to a client.

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.id = self.model = ""
        self.usage: Json = {}
        self.last_choice: Json = {}  # the one with the finish reason
        self.pages: Json = {}  # This holds the `vlm_proxy` field, if the request was split.
        self._calls: dict[int, Block] = {}

    @abstractmethod
    def on_start(self) -> Iterator[Json]: ...
    @abstractmethod
    def on_block_start(self, block: Block) -> Iterator[Json]: ...
    @abstractmethod
    def on_delta(self, block: Block, piece: str) -> Iterator[Json]: ...
    @abstractmethod
    def on_block_end(self, block: Block) -> Iterator[Json]: ...
    @abstractmethod
    def on_end(self) -> Iterator[Json]: ...
    @abstractmethod
    def on_error(self, failure: ProxyError) -> Iterator[Json]: ...
    @abstractmethod
    def result(self) -> Json: ...

    @property
    def cut(self) -> Json:
        return {CUT_FIELD: self.last_choice[CUT_FIELD]} if CUT_FIELD in self.last_choice else {}

    @property
    def ending(self) -> Ending:
        return ending_of(self.last_choice.get("finish_reason"))

    def failure(self) -> ProxyError | None:
        """The error that takes the place of an ending for which the format has no word."""
        if self.ending not in self.endings:
            reason = self.last_choice.get("finish_reason")
            told = f"the finish reason is {reason!r}" if reason else "it gave no finish reason"
            return ProxyError(ErrorCode.ENGINE_ERROR, f"The engine did not complete its answer: {told}.")
        return None

    def whole(self, content: bytes) -> bytes:
        for _ in self._take(from_json(content)):
            pass
        if failure := self.failure():
            raise failure
        return to_json(self.result())

    async def stream(self, chat: AsyncIterator[bytes], prompt_tokens: int) -> AsyncIterator[bytes]:
        """`prompt_tokens` is the proxy's own count, which stands until the engine gives its."""
        self.usage = {"prompt_tokens": prompt_tokens}
        async for batch in events.split(chat):
            out = []
            for event in batch:
                if not (data := events.data_of(event)):
                    out.append(event + b"\n\n")
                elif data == events.DONE:
                    out += map(events.named, self._end())
                elif error := (chunk := from_json(data)).get("error"):
                    failure = ProxyError(ErrorCode(error["code"]), error["message"], error["param"])
                    yield b"".join([*out, *map(events.named, self.on_error(failure))])
                    return
                else:
                    out += map(events.named, self._take(chunk))
            yield b"".join(out)

    def _end(self) -> Iterator[Json]:
        if failure := self.failure():  # The open block stays open, so that no client runs half a tool call.
            yield from self.on_error(failure)
            return
        if self.blocks:
            yield from self.on_block_end(self.blocks[-1])
        yield from self.on_end()

    def _take(self, chunk: Json) -> Iterator[Json]:
        self.usage = chunk.get("usage") or self.usage
        page = {FIELD: chunk[FIELD]} if "page" in chunk.get(FIELD, ()) else {}
        if FIELD in chunk and not page:
            self.pages = {FIELD: chunk[FIELD]}
        if not self.id:
            self.id, self.model = str(chunk.get("id") or "0").removeprefix("chatcmpl-"), chunk.get("model", "")
            yield from self.on_start()
        for choice in (chunk.get("choices") or ())[:1]:
            if choice.get("finish_reason"):
                self.last_choice = choice
            message = choice.get("message") or choice.get("delta") or {}
            if thought := message.get("reasoning") or message.get("reasoning_content"):
                yield from self._prose("reasoning", thought)
            if text := message.get("content") or message.get("refusal"):
                *opening, delta = self._prose("text", text)
                yield from (*opening, delta | page)  # A page's entry comes with its text.
            for position, call in enumerate(message.get("tool_calls") or ()):
                yield from self._call(call.get("index", position), call)

    def _prose(self, kind: Literal["reasoning", "text"], piece: str) -> Iterator[Json]:
        if not self.blocks or self.blocks[-1].kind != kind:
            yield from self._open(Block(kind, len(self.blocks)))
        yield from self._grow(self.blocks[-1], piece)

    def _call(self, index: int, call: Json) -> Iterator[Json]:
        function = call.get("function") or {}
        if index not in self._calls:
            self._calls[index] = Block(
                "call", len(self.blocks), call.get("id") or f"call_{index}", function.get("name") or ""
            )
            yield from self._open(self._calls[index])
        if function.get("arguments"):
            yield from self._grow(self._calls[index], function["arguments"])

    def _open(self, block: Block) -> Iterator[Json]:
        self.blocks.append(block)
        if block.index > 0:
            yield from self.on_block_end(self.blocks[-2])
        yield from self.on_block_start(block)

    def _grow(self, block: Block, piece: str) -> Iterator[Json]:
        block.pieces.append(piece)
        yield from self.on_delta(block, piece)
