"""The limits that a request is planned under, and those learned from the engine's errors."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cachetools import TTLCache

from proxy.discovery.model_info import ModelInfo
from proxy.engines.failures import Limit, ReportedLimit
from proxy.settings.schema import SanitizerSettings

log = logging.getLogger(__name__)
LEARNED_SECONDS = 600
_DESCRIPTIONS = {
    Limit.CONTEXT: "a context of %d tokens. Set --context-length to spare the retry.",
    Limit.IMAGES: "at most %d image(s) in a prompt. Set --max-images to spare the retry.",
    Limit.CLIPS: "at most %d video(s) in a prompt.",
    Limit.SOUNDS: "at most %d audio part(s) in a prompt.",
    Limit.MEDIA: "that the model takes %d images, videos or audio parts.",
    Limit.ITEM_TOKENS: "at most %d tokens for one image. Set --max-image-tokens to spare the retry.",
    Limit.MEDIA_TOKENS: "at most %d tokens for all the images and videos of a prompt.",
}


@dataclass(frozen=True)
class Fallbacks:
    """What one request gives up, after the engine refused it and stated no limit. It holds for no other request."""

    repairs_arguments: bool = False
    sounds: int | None = None  # Only this many of the newest are kept.
    drops_media: bool = False  # Only the editable ones are kept.


@dataclass(frozen=True)
class Limits:
    """The limits under which one request is planned. None means that no such limit is known."""

    context: int | None = None
    context_is_guess: bool = False
    images: int | None = None
    clips: int | None = None
    sounds: int | None = None
    is_text_only: bool = False
    item_tokens: int | None = None
    media_tokens: int | None = None
    cost_factor: float = 1.0  # The engine showed this request's images to cost this many times the prediction.
    prices_clips: bool = False  # The engine found this request too long with its videos as they came.
    is_relayed: bool = True  # The reply comes back through the proxy, which can put a stream together.
    fallbacks: Fallbacks = Fallbacks()


class LearnedLimits:
    """The limits that one engine's errors have stated. They expire, since it may be restarted with higher ones."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._learned: TTLCache[Limit, int] = TTLCache(len(Limit), LEARNED_SECONDS, clock)

    def learn(self, reported: ReportedLimit) -> None:
        if self._learned.get(reported.kind) != reported.limit:
            log.info("The engine reports " + _DESCRIPTIONS[reported.kind], reported.limit)
        self._learned[reported.kind] = reported.limit

    def in_force(self, model: ModelInfo, settings: SanitizerSettings) -> Limits:
        # Usually nothing has been learned, and a plain dict is faster to ask.
        learned: Mapping[Limit, int] = self._learned or {}
        context = learned.get(Limit.CONTEXT)
        engines_limit = model.dialect.capabilities.max_images if model.sees_images else 0
        images = (settings.max_images, engines_limit, learned.get(Limit.IMAGES))
        return Limits(
            context=context or model.context_length,
            context_is_guess=model.context_is_guess and not context,
            images=min((limit for limit in images if limit is not None), default=None),
            clips=learned.get(Limit.CLIPS),
            sounds=learned.get(Limit.SOUNDS),
            is_text_only=Limit.MEDIA in learned,
            item_tokens=learned.get(Limit.ITEM_TOKENS),
            media_tokens=learned.get(Limit.MEDIA_TOKENS),
        )
