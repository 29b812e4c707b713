"""Video parts of requests, and a way to look into those that were forwarded."""

import base64
import io
import struct
from dataclasses import dataclass
from fractions import Fraction

import av

from tests.support.requests import data_url, parts_in


def video_part(data, mime="video/mp4"):
    return {"type": "video_url", "video_url": {"url": data_url(data, mime)}}


def frame_list(urls):
    """JPEG data URLs as one video, in the engines' spelling."""
    url = "data:video/jpeg;base64," + ",".join(url.partition(",")[2] for url in urls)
    return {"type": "video_url", "video_url": {"url": url}}


def edited(mp4, *edits):
    """Gives the first track of an MP4 of `files.video` an edit list. Each edit is a start and a length in seconds."""
    data = bytearray(mp4)
    movie = data.rindex(b"moov")
    movie_scale, media_scale = (
        struct.unpack_from(">I", data, data.index(header, movie) + 16)[0] for header in (b"mvhd", b"mdhd")
    )
    at = data.index(b"elst", movie) + 8
    delay = struct.unpack_from(">i", data, at + 8)[0]  # Reordered frames make the first one late.
    entries = b"".join(
        struct.pack(">IiI", round(length * movie_scale), delay + round(start * media_scale), 1 << 16)
        for start, length in edits
    )
    for box in (b"moov", b"trak", b"edts", b"elst"):
        size_at = data.index(box, movie) - 4
        struct.pack_into(">I", data, size_at, struct.unpack_from(">I", data, size_at)[0] + len(entries) - 12)
    data[at : at + 16] = struct.pack(">I", len(edits)) + entries
    return bytes(data)


def still_video(stored, matrix=(1, 0, 0, 1), pixel_aspect=1):
    """Four frames of the picture `stored`. `matrix` holds the a, b, c and d of the display matrix."""
    out = io.BytesIO()
    with av.open(out, "w", format="mp4") as file:
        stream = file.add_stream("libx264", rate=2)
        stream.width, stream.height, stream.pix_fmt = *stored.size, "yuv420p"
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        a, b, c, d = (round(value * 65536) for value in matrix)
        stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
        for _ in range(4):
            file.mux(stream.encode(av.VideoFrame.from_image(stored)))
        file.mux(stream.encode())
    return out.getvalue()


def first_frame_in(body):
    """The first frame of a request's one video, as it is stored."""
    url = next(part["video_url"]["url"] for part in parts_in(body) if part["type"] == "video_url")
    with av.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) as file:
        return next(file.decode(video=0)).to_image()


@dataclass
class Played:
    """What a player makes of a video file."""

    size: tuple[int, int]
    seconds: float
    sound_seconds: float
    shown: list[tuple[float, int]]  # each frame's time, and its number in `files.video`


def videos_in(body):
    return [_played(part["video_url"]["url"]) for part in parts_in(body) if part["type"] == "video_url"]


def _played(url):
    data = base64.b64decode(url.partition(",")[2], validate=True)
    with av.open(io.BytesIO(data)) as file:
        stream = file.streams.video[0]
        shown = [(f.time, round(f.to_image().convert("L").getpixel((9, 9)) / 2)) for f in file.decode(stream)]
        size, seconds = (stream.width, stream.height), float(len(shown) / stream.average_rate)
    with av.open(io.BytesIO(data)) as file:
        sound = sum(f.samples / f.sample_rate for f in file.decode(audio=0)) if file.streams.audio else 0
    return Played(size, seconds, sound, shown)
