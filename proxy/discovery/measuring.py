"""Finds the placeholder of a model without a profile, and measures its image cost by trying sizes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from PIL import Image

from proxy.core.conversation import Json, Size
from proxy.engines import Dialect, prompting, vllm_probe
from proxy.engines.base import EngineQuery
from proxy.engines.vllm import Vllm
from proxy.models.files import ModelFiles
from proxy.models.geometry.measured import SAMPLES, Measured
from proxy.models.template import ChatTemplate, added_span

log = logging.getLogger(__name__)
_FEWEST_PLAUSIBLE = 8  # With fewer tokens, the placeholder was not expanded.


async def find_placeholder(query: EngineQuery, dialect: Dialect, template: ChatTemplate | None) -> str | None:
    """What stands for an image in the prompt. Either the template writes it, or the engine does."""
    placeholder = await _written_by(template) if template else None
    if placeholder is None and isinstance(dialect, Vllm):
        return await vllm_probe.find_placeholder(query)
    return placeholder


async def _written_by(template: ChatTemplate) -> str | None:
    text, image = {"type": "text", "text": prompting.FIRST}, {"type": "image"}
    render = prompting.locally(template)
    bare, full = [
        await prompting.attempt(render, [{"role": "user", "content": parts}]) for parts in ([text], [image, text])
    ]
    if bare is None or full is None or str(image) in full:
        return None
    return added_span(bare, full)


async def measure(query: EngineQuery, dialect: Dialect, files: ModelFiles, kwargs: Json) -> tuple[Measured | None, str]:
    """Returns the geometry and who measured it. The engine is asked first, since it knows its processor arguments."""
    geometry = await _sampled(partial(dialect.image_tokens, query))
    if geometry:
        return geometry, "the engine"
    processor = await asyncio.to_thread(_load_processor, files)
    if processor:
        geometry = await _sampled(lambda size: asyncio.to_thread(_by_processor, processor, kwargs, size))
    return geometry, "transformers' processor"


async def _sampled(cost: Callable[[Size], Awaitable[int | None]]) -> Measured | None:
    costs = {}
    for size in SAMPLES:
        tokens = await cost(size)
        if tokens is None or tokens < _FEWEST_PLAUSIBLE:
            return None
        costs[size] = tokens
    return Measured(costs=costs)


def _load_processor(files: ModelFiles) -> Any:
    if not files.folder or not {"preprocessor_config.json", "processor_config.json"} & files.documents.keys():
        return None
    try:
        from transformers import AutoProcessor

        return AutoProcessor.from_pretrained(files.folder, trust_remote_code=False)  # type: ignore[no-untyped-call]
    except Exception as error:  # most need torch or remote code
        log.debug("transformers has no processor for the model: %s", error)
        return None


def _by_processor(processor: Any, kwargs: Json, size: Size) -> int | None:
    try:
        image = Image.new("RGB", size)
        token = getattr(processor, "boi_token", None) or processor.image_token
        return len(processor(text=[str(token)], images=[[image]], add_special_tokens=False, **kwargs)["input_ids"][0])
    except Exception as error:  # each processor has ways of its own
        log.debug("transformers' processor failed: %s", error)
        return None
