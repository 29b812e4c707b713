"""Reads a video file: what it holds, and its frames at given times. This needs the `video` extra."""

import importlib.util
import io
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image

from proxy.core.conversation import Size, Timeline
from proxy.core.errors import ErrorCode, ProxyError
from proxy.media import interruption, probe, render
from proxy.media.video_display import Display

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

# These formats hold all of their data themselves. Others, such as playlists, make FFmpeg open the URLs and paths that
# a file lists. The engine's FFmpeg would do the same, so such a file is not passed on either.
DEMUXERS = (
    *("mov", "matroska", "avi", "mpegts", "mpeg", "flv", "asf", "ogg", "mxf", "nut", "rm", "dv", "wtv", "ivf"),
    *("gif", "apng", "yuv4mpegpipe", "h263", "h264", "hevc", "m4v", "mpegvideo", "vc1", "av1", "obu"),
)
_PREVIEW = Size(640, 640)
_USUAL_RATE = 25  # FFmpeg assumes it too, for a stream that states none.
_SLACK_SECONDS = 0.5  # A whole file's header may state this much more than its packets hold.
_UNCOUNTED_FRAMES = 1 << 30  # An AVI file that was written to a pipe states at least this many.


class Summary(NamedTuple):
    """What a video file holds."""

    size: Size  # This is the size of an upright frame.
    preview: bytes  # This is the first frame, as a small JPEG.
    timeline: Timeline


def available() -> bool:
    return importlib.util.find_spec("av") is not None


def only_formats(demuxers: Iterable[str]) -> dict[str, str]:
    """The options with which FFmpeg reads these formats alone, and opens nothing that a file names."""
    return {"format_whitelist": ",".join(demuxers), "protocol_whitelist": "none"}


@contextmanager
def opened(data: bytes, max_megapixels: int) -> Iterator["InputContainer"]:
    """Opens the file for reading. Whatever fails while it is open is reported as a broken file."""
    import av

    options = {"max_pixels": str(max_megapixels * 1_000_000)}
    try:
        with av.open(io.BytesIO(data), "r", options=options, container_options=only_formats(DEMUXERS)) as container:
            _check_picture(container)
            codec = container.streams.video[0].codec_context
            if codec.width * codec.height > max_megapixels * 1_000_000:
                raise probe.too_many_pixels("A frame", max_megapixels)
            codec.options = options
            yield container
    except (ProxyError, MemoryError):
        raise
    except Exception:  # Decoders raise anything on bad bytes.
        message = "The video is truncated or corrupt, or it is not a video file. A playlist is not followed."
        raise ProxyError(ErrorCode.INVALID_MEDIA, message) from None


def summarize(data: bytes, max_megapixels: int) -> Summary:
    """Reads what the file holds. Only the first frame is decoded."""
    with opened(data, max_megapixels) as container:
        index = _Index.of(container)
    with opened(data, max_megapixels) as container:
        _check_ending(container, index.rate)
    with opened(data, max_megapixels) as container:
        stream, length = container.streams.video[0], len(index.times)
        first = next(container.decode(stream))
        display = Display.of(stream, first)
        size = display.size_of(first)
        preview = _jpeg(display.show(first, size.fitted_in(_PREVIEW)))
        # Cameras often hide a frame or two, which changes nothing that a model could notice.
        differs = stream.frames > 0 and abs(stream.frames - length) > max(2, length // 20)
        timeline = Timeline(
            length=length,
            rate=index.rate,
            is_timed=True,
            has_sound=bool(container.streams.audio),
            is_edited=differs and container.format.name.startswith("mov"),
            corrections=display.corrections,
        )
        return Summary(size, preview, timeline)


def jpegs(data: bytes, seconds: Iterable[float], size: Size, max_megapixels: int) -> list[bytes]:
    return [_jpeg(image) for image in frames(data, seconds, size, max_megapixels)]


def frames(data: bytes, seconds: Iterable[float], size: Size, max_megapixels: int) -> Iterator[Image.Image]:
    """Yields the upright frame that is on show at each of these times, which must be in order."""
    with opened(data, max_megapixels) as container:
        index = _Index.of(container)
    with opened(data, max_megapixels) as container:
        stream = container.streams.video[0]
        decoded: Iterator[tuple[int, VideoFrame]] = enumerate(container.decode(stream))
        position, frame = -1, None
        for wanted in map(index.number_at, seconds):
            # Decoding must start at a keyframe, so a seek pays only if one lies between here and there.
            keyframe = index.keyframe_before(wanted)
            if keyframe > position + 1 and container.format.name.startswith(("mov", "matroska")):
                container.seek(index.times[keyframe], stream=stream)
                decoded = ((index.number_of(each), each) for each in container.decode(stream))
            # If the last frames do not decode, the one before them stays on show.
            while position < wanted:
                interruption.check()
                following = next(decoded, None)
                if following is None:
                    break
                position, frame = following
            if frame is None:
                raise probe.undecodable("video")
            yield Display.of(stream, frame).show(frame, size)


@dataclass(frozen=True)
class _Index:
    """When each frame is shown, found without decoding any."""

    times: list[int]  # in ticks, and in order
    keyframes: list[int]  # positions in `times`
    tick: Fraction  # in seconds
    rate: float

    @classmethod
    def of(cls, container: "InputContainer") -> "_Index":
        stream = container.streams.video[0]
        stated_rate = Fraction(stream.guessed_rate or _USUAL_RATE)
        stored = [
            (packet.dts if packet.pts is None else packet.pts, packet.is_keyframe, packet.is_discard)
            for packet in container.demux(stream)
            if packet.size
        ]
        # Frames that an edit list hides share their times with those before a cut, and a seek may land on either.
        shown_runs = sum(not is_hidden for is_hidden, _ in groupby(is_hidden for _, _, is_hidden in stored))
        can_seek = shown_runs == 1
        packets = [(time, is_keyframe and can_seek) for time, is_keyframe, is_hidden in stored if not is_hidden]
        timed = sorted((time, is_keyframe) for time, is_keyframe in packets if time is not None)
        if len(timed) < len(packets) or not stream.time_base or timed[0][0] == timed[-1][0]:
            # A bare stream has no times, only a rate.
            return cls(list(range(len(packets))), [], 1 / stated_rate, float(stated_rate))
        times = [time for time, _ in timed]
        keyframes = [number for number, (_, is_keyframe) in enumerate(timed) if is_keyframe]
        rate = (len(times) - 1) / ((times[-1] - times[0]) * stream.time_base)
        return cls(times, keyframes, stream.time_base, float(rate))

    def number_at(self, seconds: float) -> int:
        # Containers round their times, so a frame that is due in the next millisecond counts as shown.
        return bisect_right(self.times, self.times[0] + (seconds + 0.001) / self.tick) - 1

    def number_of(self, frame: "VideoFrame") -> int:
        return len(self.times) if frame.pts is None else bisect_right(self.times, frame.pts) - 1

    def keyframe_before(self, number: int) -> int:
        count = bisect_right(self.keyframes, number)
        return self.keyframes[count - 1] if count else 0


def _check_ending(container: "InputContainer", rate: float) -> None:
    """Refuses a file that breaks off. An engine would answer about its beginning as if that were all."""
    picture, end, last = container.streams.video[0], Fraction(0), None
    for packet in container.demux():
        time = packet.dts if packet.pts is None else packet.pts
        if time is not None and packet.time_base:
            end = max(end, (time + (packet.duration or 0)) * packet.time_base)
        if packet.stream is picture and packet.size:
            last = packet
    stated = _stated_seconds(container)
    if end < stated - max(_SLACK_SECONDS, 2 / rate):
        message = f"The video breaks off after {float(end):.1f} of its {stated:.1f} s. Send it again in full."
        raise ProxyError(ErrorCode.INVALID_MEDIA, message)
    # An unfinished download can have its whole size and index, and zeros in place of its last frames.
    if last and not any(bytes(last)) and picture.codec_context.name != "rawvideo":
        raise probe.undecodable("video")


def _stated_seconds(container: "InputContainer") -> float:
    """Returns the duration in the header. A stream such as MPEG-TS has none, and is whole wherever it ends."""
    picture, name = container.streams.video[0], container.format.name
    if name == "avi":  # FFmpeg shortens its duration to suit the file's size, but leaves the count of frames.
        return float(picture.frames * (picture.time_base or 0)) if picture.frames < _UNCOUNTED_FRAMES else 0
    return (container.duration or 0) / 1_000_000 if name.startswith(("mov", "matroska", "flv")) else 0


def _check_picture(container: "InputContainer") -> None:
    """Names what is wrong with a valid file that has nothing to show."""
    from av.stream import Disposition

    if all(stream.disposition & Disposition.attached_pic for stream in container.streams.video):
        if container.streams.audio:
            raise ProxyError(ErrorCode.INVALID_MEDIA, "This file has sound and no video. Send it as an audio_url part.")
    elif container.streams.video[0].codec_context is None:
        message = "This video is in a codec that the proxy cannot decode. Convert it to H.264."
        raise ProxyError(ErrorCode.INVALID_MEDIA, message)


def _jpeg(image: Image.Image) -> bytes:
    return render.encode(image, lossless=False).data or b""
