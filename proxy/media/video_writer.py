"""Writes frames as an MP4 file of a given duration, with another file's sound. This needs the `video` extra."""

import io
from collections.abc import Iterable
from fractions import Fraction
from typing import TYPE_CHECKING

from PIL import Image

from proxy.core.conversation import Size
from proxy.media import interruption

if TYPE_CHECKING:
    from av.container import InputContainer, OutputContainer

MIME = "video/mp4"
_LARGEST = Size(8192, 8192)
_COPIED_SOUND = ("aac", "mp3", "opus")  # MP4 holds these as they are.
_AAC_RATES = (8_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
# With one thread and no version strings, every replica writes the same bytes.
_PICTURE_OPTIONS = {"crf": "18", "preset": "veryfast", "bf": "0", "threads": "1"}
_CONTAINER_OPTIONS = {"fflags": "+bitexact"}


def encodable(size: Size) -> Size:
    """H.264 takes only sides of even length, and none that is very long."""
    size = size.fitted_in(_LARGEST)
    return Size(max(2, size.width - size.width % 2), max(2, size.height - size.height % 2))


def write(images: Iterable[Image.Image], size: Size, rate: float, sound: "InputContainer | None" = None) -> bytes:
    """Each image is shown for 1 / `rate` seconds. `size` must be `encodable`."""
    import av

    file = io.BytesIO()
    with av.open(file, "w", format="mp4", container_options=_CONTAINER_OPTIONS) as output:
        exact_rate = max(Fraction(rate).limit_denominator(10_000), Fraction(1, 10_000))
        stream = output.add_stream("libx264", rate=exact_rate, options=_PICTURE_OPTIONS)
        stream.width, stream.height, stream.pix_fmt = size.width, size.height, "yuv420p"
        if sound and sound.streams.audio:
            if sound.streams.audio[0].codec_context.codec.canonical_name in _COPIED_SOUND:
                _copy_sound(sound, output)
            else:
                _convert_sound(sound, output)
        for number, image in enumerate(images):
            interruption.check()
            frame = av.VideoFrame.from_image(image)  # type: ignore[no-untyped-call]
            frame.pts = number
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()


def _copy_sound(source: "InputContainer", output: "OutputContainer") -> None:
    track, picture = source.streams.audio[0], source.streams.video[0]
    copy = output.add_stream_from_template(track)
    # The new file's first frame is at zero, and the old file's need not be.
    start = (picture.start_time or 0) * (picture.time_base or 0)
    for packet in source.demux(track):
        if packet.pts is not None and packet.dts is not None:
            shift = round(start / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, copy
            output.mux(packet)


def _convert_sound(source: "InputContainer", output: "OutputContainer") -> None:
    rate = source.streams.audio[0].rate
    stream = output.add_stream("aac", rate=rate if rate in _AAC_RATES else _AAC_RATES[-1], layout="stereo")
    for frame in source.decode(audio=0):
        interruption.check()
        frame.pts = None  # The encoder then counts the samples.
        output.mux(stream.encode(frame))
    output.mux(stream.encode())
