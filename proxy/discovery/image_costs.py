"""Whether an engine sees an image at the size that the proxy expects, measured apart from any client's text.

A request's token count cannot tell: an engine's template may spend on tools just what its image processor saves.
"""

import asyncio
import io
import logging
import secrets
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from cachetools import TTLCache
from PIL import Image

from proxy.core.conversation import Message, Part, Route, Size, Text, Visual
from proxy.core.errors import ProxyError
from proxy.core.inline_files import InlineFile
from proxy.core.json_values import dig
from proxy.discovery.limits import LEARNED_SECONDS
from proxy.discovery.model_info import ModelInfo
from proxy.engines.base import EngineQuery

log = logging.getLogger(__name__)
QUESTION = "vlm-proxy is measuring the cost of an image."
_SIZES_KEPT = 256
_SLACK_TOKENS = 3  # A template may put a newline or a space beside an image.
_FEWEST_PLAUSIBLE = 8  # With fewer tokens, the placeholder was not expanded.


class _KeyRefused(Exception):
    """The engine refuses this client's key, which says nothing about what it would tell another."""


@dataclass
class _Measurement:
    """The measurement of one size. Requests that need it at the same time wait for the first one's answer."""

    predicted: int
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_done: bool = False
    agrees: bool | None = None  # None if the engine does not tell


class ImageCosts:
    """The measurements of one model on one engine. They expire, since the engine may be restarted unnoticed."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._measured: TTLCache[Size, _Measurement] = TTLCache(_SIZES_KEPT, LEARNED_SECONDS, clock)
        self._warned = False

    async def agree(self, model: ModelInfo, query: EngineQuery, sizes: Iterable[Size]) -> bool | None:
        """Whether images of these sizes cost what is predicted. None if the engine does not tell."""
        ordered = sorted(sizes, key=lambda size: _predicted(model, size))
        if not ordered:
            return None
        for size in (ordered[-1], ordered[0]):
            agrees = await self._agrees(model, query, size)
            if not agrees:
                return agrees
        return True

    async def _agrees(self, model: ModelInfo, query: EngineQuery, size: Size) -> bool | None:
        predicted = _predicted(model, size)
        # A processor has a lower and an upper limit, so it also leaves alone what lies between two confirmed sizes.
        confirmed = [each.predicted for each in map(self._measured.get, list(self._measured)) if each and each.agrees]
        if confirmed and min(confirmed) <= predicted <= max(confirmed):
            return True
        measurement = self._measured.setdefault(size, _Measurement(predicted))
        async with measurement.lock:
            if measurement.is_done:
                return measurement.agrees
            try:
                actual = await _cost(model, query, size)
            except _KeyRefused:
                return None
            measurement.is_done = True
            if actual is not None:
                measurement.agrees = abs(actual - predicted) <= _SLACK_TOKENS
            if measurement.agrees is False and not self._warned:
                self._warned = True
                log.warning(
                    "An image of %s costs the engine %d tokens where %d were predicted, so coordinates are not mapped. "
                    "If it has --mm-processor-kwargs, give the proxy the same as --processor-kwargs.",
                    size,
                    actual,
                    predicted,
                )
            return measurement.agrees


def _predicted(model: ModelInfo, size: Size) -> int:
    return model.geometry.tokens(size) or 0


async def _cost(model: ModelInfo, query: EngineQuery, size: Size) -> int | None:
    """Measures an image's cost by the engine's tokenizer if that expands images, or else by two one-token replies."""
    try:
        # A tokenizer that failed on messages at discovery would fail again, and drop the connection as it does.
        if model.prompting.one_turn_tokens:
            tokens = await model.dialect.image_tokens(query, size)
            if tokens is not None and tokens >= _FEWEST_PLAUSIBLE:
                return tokens
        without = await _prompt_tokens(model, query, Text(QUESTION))
        if without is None:
            return None
        image = Visual("image", (), size=size, urls=(await asyncio.to_thread(_blank, size),))
        with_image = await _prompt_tokens(model, query, image, Text(QUESTION))
    except ProxyError:  # Whether the engine is down is for the client's own request to find out.
        return None
    if with_image is None or with_image - without < _FEWEST_PLAUSIBLE:
        return None  # Some servers leave images out of their count.
    return with_image - without


async def _prompt_tokens(model: ModelInfo, query: EngineQuery, *parts: Part) -> int | None:
    body = model.dialect.write([Message("messages[0]", "user", parts, "list")], {"max_tokens": 1}, model.prompting, [])
    status, reply = await query(Route.CHAT, body)
    if status in (401, 403):
        raise _KeyRefused
    tokens = dig(reply, "usage", "prompt_tokens")
    return tokens if status == 200 and isinstance(tokens, int) and tokens > 0 else None


def _blank(size: Size) -> InlineFile:
    """Makes an image of a random shade, since an engine's cache can be wrong about one that it has refused before."""
    out = io.BytesIO()
    Image.new("L", size, secrets.randbelow(256)).save(out, "JPEG")
    return InlineFile("image/jpeg", out.getvalue())
