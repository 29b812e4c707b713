"""Sends the doctor's probes to one engine."""

import io
import secrets
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import Any

from PIL import Image

from proxy.core.conversation import Conversation, Json, Size
from proxy.core.inline_files import InlineFile
from proxy.core.json_values import dig
from proxy.discovery.model_info import ModelInfo
from proxy.discovery.state import ModelState
from proxy.exchange import answering
from proxy.exchange.body import Request
from proxy.exchange.context import RequestContext
from proxy.exchange.exchange import Exchange
from proxy.exchange.service import Service
from proxy.formats import chat
from proxy.observe.record import Record
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.prediction import Prediction
from proxy.settings.schema import StageName
from proxy.upstreams.client import parsed
from proxy.upstreams.router import Pool

_QUESTION = "What is the capital of France? Answer in one word."


@dataclass(frozen=True)
class Answer:
    """The parts of an engine's reply that the checks look at."""

    text: str
    finished: bool  # The model stopped by itself, rather than at max_tokens.
    stop_reason: Any  # vLLM gives here the token id or the string that ended the reply.
    prompt_tokens: int | None
    tokens: int


@dataclass(frozen=True)
class ProbeClient:
    """Sends probes to one engine through the sanitizer, and predicts their token counts."""

    service: Service
    pool: Pool  # The pool holds only the replica that is being checked.
    served: ModelState

    @property
    def model(self) -> ModelInfo:
        return self.served.model

    def question(self, *images: Size, max_tokens: int = 1) -> Conversation:
        content = [*map(_image_part, images), {"type": "text", "text": _QUESTION}] if images else _QUESTION
        body = {"model": self.model.name, "messages": [{"role": "user", "content": content}]}
        return chat.parse(body | {"max_tokens": max_tokens, "temperature": 0}, self.pool.settings.max_media_parts, [])

    async def query(self, question: Conversation, without: StageName | None = None) -> Answer:
        async with AsyncExitStack() as scope:
            reply = await answering.answer(self._call(scope, without), Request(question))
        completion = parsed(reply.content)
        choice = (dig(completion, "choices") or [None])[0]
        return Answer(
            text=dig(choice, "message", "content") or "",
            finished=dig(choice, "finish_reason") == "stop",
            stop_reason=dig(choice, "stop_reason"),
            prompt_tokens=dig(completion, "usage", "prompt_tokens"),
            tokens=dig(completion, "usage", "completion_tokens") or 0,
        )

    async def predict(self, question: Conversation) -> Prediction:
        async with AsyncExitStack() as scope:
            call = await Exchange(self._call(scope), Request(question)).dry_run()
        assert isinstance(call, EngineCall)
        return Prediction.of(call.plan)

    def _call(self, scope: AsyncExitStack, without: StageName | None = None) -> RequestContext:
        # Whatever the operator has turned off, a probe gets the stages that keep an engine alive.
        plain = {
            "disable": [without] if without else [],
            "defaults": {},
            "oversize": "resize",
            "assemble_replies": False,
            "split": "off",
        }
        pool = replace(self.pool, settings=self.pool.settings.model_copy(update=plain))
        reservation = scope.enter_context(self.service.limiter.reserve())
        return RequestContext(pool, self.service.media, {}, reservation, scope, Record.begin("doctor", None))


def _image_part(size: Size) -> Json:
    """Makes an image of a new colour each time, since vLLM's cache can be wrong about one that it has refused."""
    out = io.BytesIO()
    Image.new("RGB", size, f"#{secrets.token_hex(3)}").save(out, "PNG")
    return {"type": "image_url", "image_url": {"url": str(InlineFile("image/png", out.getvalue()))}}
