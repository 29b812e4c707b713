"""Measures a recording, and cuts one that is longer than a model hears. Cutting needs the `video` extra."""

import io
import wave
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tinytag import TinyTag

from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.memory import MIB
from proxy.media import interruption, video

if TYPE_CHECKING:
    from av.container import InputContainer

PADDING = 0.15  # An encoder adds up to this many seconds of silence, which is no reason to cut a recording.
_RATE = 16_000  # The models hear one channel of this many samples a second.
_SAMPLE_BYTES = 2
_PAUSE = _RATE // 10  # A cut falls into the quietest stretch of this many samples, so that it spares the words.
_SEARCHED_SHARE = 1 / 6  # That stretch is looked for in this last share of a part.
_DEMUXERS = ("wav", "w64", "mp3", "flac", "aac", "aiff", "au", "caf", "amr", *video.DEMUXERS)


def seconds_of(data: bytes) -> float:
    """Returns zero for a file that cannot be measured here. That one is for the engine to judge."""
    try:
        if not video.available():
            return TinyTag.get(file_obj=io.BytesIO(data), tags=False).duration or 0
        with _opened(data) as container:  # A browser's recording states no duration, so the packets are added up.
            track = container.streams.audio[0]
            return float(sum(packet.duration or 0 for packet in container.demux(track)) * (track.time_base or 0))
    except MemoryError:
        raise
    except Exception:  # Decoders raise anything on bad bytes.
        return 0


def cut(data: bytes, seconds: float, longest: float, max_mib: int) -> list[tuple[bytes, float]]:
    """Returns WAV files of at most `longest` seconds, each with its length. Together they hold every sample."""
    problem = f"The recording lasts {seconds:.0f} s, and this model hears {longest:g} s of each."
    if not video.available():
        message = f"{problem} Send it in parts, or install the proxy with the `video` extra, which cuts it."
        raise ProxyError(ErrorCode.INVALID_MEDIA, message, is_by_setting=True)
    most = max_mib * MIB // _SAMPLE_BYTES
    samples = _samples(data, most) if seconds * _RATE <= most else None
    if samples is None:
        message = f"{problem} Its parts would take more than {max_mib} MiB (--max-body-mib). Send a shorter one."
        raise ProxyError(ErrorCode.BODY_TOO_LARGE, message, is_by_setting=True)
    parts, start = [], 0
    while start < len(samples):
        end = _end_of_part(samples, start, int(longest * _RATE))
        parts.append((_wav(samples[start:end]), (end - start) / _RATE))
        start = end
    return parts


@contextmanager
def _opened(data: bytes) -> Iterator["InputContainer"]:
    import av

    with av.open(io.BytesIO(data), "r", container_options=video.only_formats(_DEMUXERS)) as container:
        yield container


def _samples(data: bytes, most: int) -> "array[int] | None":
    """Returns None if there are more than `most`, whatever the file's packets state."""
    import av

    samples, resampler = array("h"), av.AudioResampler("s16", "mono", _RATE)

    def add(frame: av.AudioFrame | None) -> None:
        for resampled in resampler.resample(frame):
            samples.frombytes(bytes(resampled.planes[0])[: resampled.samples * _SAMPLE_BYTES])

    try:
        with _opened(data) as container:
            for frame in container.decode(audio=0):
                interruption.check()
                add(frame)
                if len(samples) > most:
                    return None
        add(None)  # The resampler holds a few back until the end.
    except (av.FFmpegError, ValueError):
        raise _corrupt() from None
    if not samples:
        raise _corrupt()
    return samples


def _end_of_part(samples: "array[int]", start: int, longest: int) -> int:
    if len(samples) - start <= longest:
        return len(samples)
    latest = min(start + longest, len(samples) - 5 * _PAUSE)  # A processor fails on a last part of a few samples.
    ends = range(latest, latest - int(longest * _SEARCHED_SHARE), -_PAUSE)
    return min(ends, key=lambda end: sum(map(abs, samples[end - _PAUSE : end]))) - _PAUSE // 2


def _wav(samples: "array[int]") -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, _SAMPLE_BYTES, _RATE, len(samples), "NONE", ""))
        writer.writeframes(samples)
    return file.getvalue()


def _corrupt() -> ProxyError:
    return ProxyError(ErrorCode.INVALID_MEDIA, "The recording is truncated or corrupt. Send it again in full.")
