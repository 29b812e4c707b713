"""What every scheme can be asked, and the arithmetic that several schemes share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cache
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt

from proxy.core.conversation import Box, Hints, Size

_UPSCALE_LIMIT = 1024  # A thin strip is widened rather than blown up beyond this.
_WIDENING_LIMIT = 64  # Beyond this it is squeezed rather than widened, so that its area stays bounded.


class Geometry(BaseModel, ABC):
    """The base of all schemes. `images` is the number of images in the prompt, which changes some models' cost."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    wrappers: NonNegativeInt = 0  # Every image costs this many tokens on top of its tiles or cells.
    min_side: PositiveInt = 4  # With a shorter side, processors mistake it for the colour channels.
    max_aspect: PositiveInt = 200

    @abstractmethod
    def tokens(self, size: Size, images: int = 1) -> int | None:
        """Returns the tokens that one image takes, wrappers included, or None if the model refuses the shape."""

    @abstractmethod
    def shrink(self, size: Size, cap: int, images: int = 1) -> Size:
        """Returns the best size that costs at most `cap`, or else the cheapest. The image must cost more than `cap`."""

    def read(self, source: Mapping[str, Any]) -> dict[str, Any]:
        """Returns this scheme's fields as a config file or processor arguments state them. None means not stated."""
        return {}

    def grid(self, size: Size, images: int = 1) -> Size | None:
        """The columns and rows of tiles or cells that the image is cut into, without any overview. None if unknown."""
        return None

    @property
    def least_tokens(self) -> int:
        return self.tokens(self.shrink(Size(1024, 1024), 1)) or 0

    def configured(self, source: Mapping[str, Any]) -> Self:
        return self.changed({key: value for key, value in self.read(source).items() if value is not None})

    def changed(self, values: Mapping[str, Any]) -> Self:
        return self.model_validate(self.model_dump() | dict(values))

    def in_range(self, size: Size) -> Size:
        """The nearest size that the model takes."""
        long, short = max(size), min(size)
        if short < self.min_side:
            long = min(long * self.min_side // short, max(long, _UPSCALE_LIMIT))
        return self._with_long_side(size, min(long, self.max_aspect * max(short, _WIDENING_LIMIT)))

    def fitted_in(self, size: Size, box: Size) -> Size:
        """The largest size inside `box` that the model takes."""
        size = size.fitted_in(box)
        return self._with_long_side(size, max(size))

    def _with_long_side(self, size: Size, long: int) -> Size:
        short = max(min(size), self.min_side, math.ceil(long / self.max_aspect))
        return oriented_like(size, long, short)

    def seen(self, size: Size) -> Size:
        """The size in whose pixels the model would give coordinates."""
        return size

    def effective(self, size: Size, images: int = 1) -> Size:
        """The pixels that the vision encoder gets of the image, or of its `crop`, without padding or an overview."""
        return self.seen(size)

    def crop(self, size: Size) -> Box | None:
        """The part of the image that the processor keeps, or None if it keeps all."""
        return None

    def detail(self, original: Size, sent: Size, images: int = 1) -> float:
        """The share of its resolution that an image keeps on its way to the encoder, along the side that loses most."""
        crop, effective = self.crop(sent), self.effective(sent, images)
        kept = crop.size if crop else sent
        across = sent.width / original.width * min(1, effective.width / kept.width)
        down = sent.height / original.height * min(1, effective.height / kept.height)
        return min(across, down, 1)

    def hinted(self, size: Size, hints: Hints) -> Size:
        """The size that carries out the client's pixel and tile hints."""
        if hints.max_pixels and size.area > hints.max_pixels:
            return size.scaled(math.sqrt(hints.max_pixels / size.area))
        if hints.min_pixels and size.area < hints.min_pixels:
            factor = math.sqrt(hints.min_pixels / size.area)
            return Size(math.ceil(size.width * factor), math.ceil(size.height * factor))
        return size


def oriented_like(size: Size, long: int, short: int) -> Size:
    """Returns these two sides as a landscape or a portrait, whichever `size` is."""
    return Size(long, short) if size.width >= size.height else Size(short, long)


def distortion(size: Size, grid: Size) -> float:
    """How far an image is stretched to fill a grid: 1 is not at all."""
    return max(size.aspect / grid.aspect, grid.aspect / size.aspect)


@cache
def grids_of(least: int, most: int) -> list[Size]:
    """Every grid with that many tiles, the smallest first."""
    every = (Size(columns, rows) for columns in range(1, most + 1) for rows in range(1, most // columns + 1))
    return sorted((grid for grid in every if grid.area >= min(least, most)), key=lambda grid: grid.area)
