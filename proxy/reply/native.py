"""The stream of an engine's own Responses route: passed on as it is, but watched for loops and for a silent end."""

from collections.abc import AsyncGenerator, AsyncIterator

from proxy.conversation import Json
from proxy.errors import ErrorCode, ProxyError
from proxy.observe.record import Record
from proxy.reply import events
from proxy.reply.channel import CUT_FIELD
from proxy.reply.text import LoopDetector
from proxy.upstreams.client import parsed

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")
_TEXTS = {"response.output_text.delta": "output_text", "response.reasoning_text.delta": "reasoning_text"}


async def watched(chunks: AsyncIterator[bytes], loop_chars: int | None, record: Record) -> AsyncGenerator[bytes, None]:
    detector = LoopDetector(loop_chars) if loop_chars else None
    response: Json = {}
    output: list[Json] = []
    written: list[str] = []  # of the last item
    number, kind, text_kind = -1, "", ""
    try:
        async for batch in events.split(chunks):
            for raw in batch:
                yield raw + b"\n\n"
                if not isinstance(event := parsed(events.data_of(raw) or b""), dict):
                    continue
                kind, number = event.get("type", "error"), event.get("sequence_number", number + 1)
                response = event.get("response", response)
                if kind == "response.output_item.added":
                    output, written = [*output, event["item"]], []
                elif kind == "response.output_item.done" and output:
                    output[-1] = event["item"]
                elif detector and output and isinstance(delta := event.get("delta"), str):
                    written.append(delta)
                    text_kind = _TEXTS.get(kind, "")
                    if detector.feed(delta):
                        record.cut = "loop"
                        yield _cut(response, output, text_kind, "".join(written), number + 1)
                        return
        if kind not in _ENDINGS:
            raise ProxyError(ErrorCode.ENGINE_ERROR, "The engine's stream ended before the answer did.")
    except ProxyError as error:
        if number < 0:
            raise
        record.error = error.code
        yield events.named({"sequence_number": number + 1, **error.body()["error"], "type": "error", **error.body()})


def _cut(response: Json, output: list[Json], text_kind: str, text: str, number: int) -> bytes:
    said = {"content": [{"type": text_kind, "text": text, "annotations": []}]} if text_kind else {"arguments": text}
    ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, CUT_FIELD: "loop"}
    whole = response | ending | {"output": [*output[:-1], output[-1] | said | {"status": "incomplete"}]}
    return events.named({"type": "response.incomplete", "sequence_number": number, "response": whole})
