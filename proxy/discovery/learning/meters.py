"""The ways to have a probe counted: by the engine without generating, by a one-token reply, or by transformers."""

import asyncio
import io
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from PIL import Image

from proxy.core.conversation import Json, Message, Size, Text, Visual
from proxy.core.errors import ErrorCode
from proxy.core.inline_files import InlineFile
from proxy.discovery.model_info import ModelInfo
from proxy.engines.base import EngineQuery
from proxy.engines.failures import EngineError
from proxy.models.files import ModelFiles

log = logging.getLogger(__name__)
QUESTION = "vlm-proxy is measuring the cost of an image."
SLACK_TOKENS = 3  # A template may put a newline or a space beside an image.
FEWEST_PLAUSIBLE = 8  # With fewer tokens for an ordinary image, the count leaves images out.
_MOST_PIXELS = 20_000_000
# A probe that generates goes through the vision encoder. It is kept to what any deployment is sent every day.
_MOST_ENCODED_PIXELS, _LEAST_ENCODED_SIDE, _MOST_ENCODED_ASPECT = 2048 * 1536, 32, 21


class KeyRefused(Exception):
    """The engine refuses this client's key, which says nothing about what it would tell another."""


class Interrupted(Exception):
    """The engine was too busy for a probe, or failed on it."""


class TooLong(Exception):
    """The probe does not fit the context, and the engine does not say by how much."""


@dataclass(frozen=True)
class Meter:
    """One way to measure what images cost."""

    origin: str
    count: Callable[[EngineQuery, Sequence[Size]], Awaitable[int | None]]  # It counts a prompt with such images.
    bare: int  # A prompt without images has this many tokens.
    generates: bool = False
    is_costly: bool = False  # A few probes are all that the engine can be asked for.
    proven_pixels: int = 0  # The engine has taken a client's image of this area.

    def takes(self, size: Size) -> bool:
        """Whether a probe of this size is harmless."""
        if not self.generates:
            return size.area <= _MOST_PIXELS
        is_thin = min(size) < _LEAST_ENCODED_SIDE or max(size) > _MOST_ENCODED_ASPECT * min(size)
        return size.area <= min(max(_MOST_ENCODED_PIXELS, self.proven_pixels), _MOST_PIXELS) and not is_thin

    async def cost(self, query: EngineQuery, *sizes: Size) -> int | None:
        """What images of these sizes add to a prompt, or None if they are refused."""
        tokens = await self.count(query, sizes)
        return None if tokens is None else tokens - self.bare


async def of_engine(model: ModelInfo, query: EngineQuery, may_generate: bool) -> AsyncIterator[Meter]:
    """Yields the meters that can count a prompt, the cheapest first. The caller must check that they count images."""
    for generates, count in ((False, partial(_counted, model)), (True, partial(_generated, model))):
        if (may_generate or not generates) and (bare := await count(query, ())):
            origin = "the engine's usage" if generates else "the engine"
            yield Meter(origin, count, bare, generates, model.dialect.capabilities.probes_are_costly)


async def _counted(model: ModelInfo, query: EngineQuery, sizes: Sequence[Size]) -> int | None:
    return await model.dialect.count_prompt(_guarded(query), await _probe(model, sizes, {}), model.prompting)


async def _generated(model: ModelInfo, query: EngineQuery, sizes: Sequence[Size]) -> int | None:
    try:
        tokens = await model.dialect.count_by_generating(_guarded(query), await _probe(model, sizes, {"max_tokens": 1}))
    except EngineError as error:
        if error.status >= 500:
            raise Interrupted(error.message) from None
        if error.code is not ErrorCode.CONTEXT_LENGTH_EXCEEDED:
            return None
        if error.reported and error.reported.used:
            return error.reported.used
        if sizes:
            raise TooLong from None
        return None
    context = None if model.context_is_guess else model.context_length
    if tokens and sizes and context and context - 1 <= tokens <= context:
        raise TooLong  # Some servers cut a prompt to their context, and count what is left.
    return tokens


def _guarded(query: EngineQuery) -> EngineQuery:
    """These refusals say nothing of the image, so they must not be noted as its answer."""

    async def guarded(path: str, body: Json | None = None) -> tuple[int, Any]:
        status, reply = await query(path, body)
        if status in (401, 403):
            raise KeyRefused
        if status == 429:
            raise Interrupted("it answers 429")
        return status, reply

    return guarded


async def _probe(model: ModelInfo, sizes: Sequence[Size], fields: Json) -> Json:
    images = [Visual("image", (), size=size, urls=(await asyncio.to_thread(_blank, size),)) for size in sizes]
    message = Message("messages[0]", "user", (*images, Text(QUESTION)), "list")
    return model.dialect.write([message], fields, model.prompting, [])


def _blank(size: Size) -> InlineFile:
    """Makes an image of a random shade, since an engine's cache can be wrong about one that it has refused before."""
    out = io.BytesIO()
    Image.new("L", size, secrets.randbelow(256)).save(out, "JPEG")
    return InlineFile("image/jpeg", out.getvalue())


async def of_processor(files: ModelFiles, kwargs: Json) -> Meter | None:
    """transformers' processor for the model, if it runs without torch and without remote code."""
    if not files.folder or not {"preprocessor_config.json", "processor_config.json"} & files.documents.keys():
        return None
    processor = await asyncio.to_thread(_load_processor, files)

    async def count(query: EngineQuery, sizes: Sequence[Size]) -> int | None:
        return await asyncio.to_thread(_processed, processor, kwargs, sizes)

    return Meter("transformers' processor", count, 0) if processor else None


def _load_processor(files: ModelFiles) -> Any:
    try:
        from transformers import AutoProcessor

        return AutoProcessor.from_pretrained(files.folder, trust_remote_code=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # Most need torch or remote code.
        log.debug("transformers has no processor for the model: %s", error)
        return None


def _processed(processor: Any, kwargs: Json, sizes: Sequence[Size]) -> int | None:
    try:
        images = [Image.new("RGB", size) for size in sizes]
        text = str(getattr(processor, "boi_token", None) or processor.image_token) * len(images)
        return len(processor(text=[text], images=[images], add_special_tokens=False, **kwargs)["input_ids"][0])
    except Exception as error:  # Each processor has ways of its own.
        log.debug("transformers' processor failed: %s", error)
        return None
