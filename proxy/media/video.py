"""Evenly spaced frames of a video file. Needs the `video` extra."""

import importlib.util
import io
from bisect import bisect_right
from collections.abc import Iterator
from typing import TYPE_CHECKING

from PIL import Image

from proxy.conversation import Size, evenly
from proxy.errors import ProxyError
from proxy.media import probe, render

if TYPE_CHECKING:
    from av.container import InputContainer

# The demuxer is named, never guessed: some of FFmpeg's others open the URLs and paths that a file lists.
DEMUXERS = {"MP4": "mov", "MATROSKA": "matroska", "AVI": "avi", "GIF": "gif"}
_LARGEST = Size(1920, 1920)


def available() -> bool:
    return importlib.util.find_spec("av") is not None


def sample(data: bytes, kind: str, count: int, max_megapixels: int) -> list[tuple[bytes, Size]]:
    """Up to `count` upright frames, as JPEG."""
    import av

    options = {"max_pixels": str(max_megapixels * 1_000_000)}
    frames = []
    try:
        with av.open(io.BytesIO(data), "r", format=DEMUXERS[kind], options=options) as container:
            codec = container.streams.video[0].codec_context
            if codec.width * codec.height > max_megapixels * 1_000_000:
                raise probe.too_many_pixels("A frame", max_megapixels)
            codec.options = options
            for image in _frames(container, count):
                size = Size(*image.size).fitted_in(_LARGEST)
                frames.append((render.encode(image.resize(size), lossless=False).data or b"", size))
    except (ProxyError, MemoryError):
        raise
    except Exception:  # decoders raise anything on bad bytes
        frames = []
    if not frames:
        raise probe.corrupt("video")
    return frames


def _frames(container: "InputContainer", count: int) -> Iterator[Image.Image]:
    stream = container.streams.video[0]
    stamps = ((packet.dts if packet.pts is None else packet.pts, packet) for packet in container.demux(stream))
    packets = sorted(
        (time, packet.is_keyframe) for time, packet in stamps if time is not None and not packet.is_discard
    )
    keyframes = [time for time, is_keyframe in packets if is_keyframe]
    position = None
    for wanted, _ in evenly(packets, count):
        # Decoding must start at a keyframe, so a seek pays only if one lies between here and there.
        if position is None or bisect_right(keyframes, wanted) > bisect_right(keyframes, position):
            container.seek(wanted, stream=stream)
            decoded = container.decode(stream)
        for frame in decoded:
            position = wanted if frame.pts is None else frame.pts
            if position >= wanted:
                image: Image.Image = frame.to_image()  # type: ignore[no-untyped-call]
                yield image.rotate(frame.rotation, expand=True)
                break
