"""Video parts of requests, and a way to look into those that were forwarded."""

import base64
import io
from dataclasses import dataclass

import av

from tests.support.requests import data_url, parts_in


def video_part(data, mime="video/mp4"):
    return {"type": "video_url", "video_url": {"url": data_url(data, mime)}}


def frame_list(urls):
    """JPEG data URLs as one video, in the engines' spelling."""
    url = "data:video/jpeg;base64," + ",".join(url.partition(",")[2] for url in urls)
    return {"type": "video_url", "video_url": {"url": url}}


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
