"""Shrinks images and writes PNG with libvips, in a quarter of Pillow's time.

Its integer arithmetic gives the same bytes on x86-64 and on Arm, with or without vector instructions, which replicas
need in order to share a prefix cache. It is given only pixels that Pillow has decoded, never a client's file.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import pyvips
from PIL import Image

from proxy.core.conversation import Size

_MOST_PIXELS = 9_000_000  # libvips works on a copy of the pixels. This admits a 4K screen.
_LONGEST_SIDE = 65_535


def configure_process() -> None:
    """Changes libvips' settings for the whole process, so only the proxy's own server calls it."""
    pyvips.cache_set_max(0)  # No operation is ever repeated, so its cache would only hold memory.
    pyvips.concurrency_set(1)  # The media workers already run one image on each core.


def takes(image: Image.Image) -> bool:
    size = Size(*image.size)
    return image.mode in ("RGB", "L") and size.area <= _MOST_PIXELS and max(size) <= _LONGEST_SIDE


def shrink(image: Image.Image, size: Size) -> Image.Image:
    """Resamples with a Lanczos filter. Neither side may grow."""
    with _copy_of(image) as source:
        small = source.reduce(image.width / size.width, image.height / size.height, kernel="lanczos3", gap=2.0)
        return Image.frombytes(image.mode, size, small.write_to_memory())


def png(image: Image.Image) -> bytes:
    """Rows are not filtered. Choosing their filters takes most of Pillow's time, and text is smaller without them."""
    with _copy_of(image) as source:
        return bytes(source.pngsave_buffer(compression=1, filter="none", keep="none"))


@contextmanager
def _copy_of(image: Image.Image) -> Iterator[pyvips.Image]:
    try:
        yield pyvips.Image.new_from_memory(image.tobytes(), image.width, image.height, len(image.mode), "uchar")
    except pyvips.Error as error:  # The pixels are valid, so it can only have run out of memory or threads.
        raise MemoryError(error.message) from error
