"""Long videos, beside a client who only wants a small image resized."""

import asyncio
import io
import time

import av
import pybase64
from PIL import Image

from benchmarks import pictures
from benchmarks.client import Client, Question, connected, require, user
from benchmarks.harness import Harness

_RATE, _GROUP = 25, 50  # Frames a second, and frames from one keyframe to the next.


async def clients_leave(harness: Harness, minutes: int, size: tuple[int, int]) -> str:
    proxy = await harness.proxy(await harness.engine(), "--max-image-tokens", 64, "--max-video-frames", 256)
    bodies = []
    for shade in ("navy", "teal"):
        url = "data:video/mp4;base64," + pybase64.b64encode_as_string(_video(minutes, size, shade))
        bodies.append(Question.of({"role": "user", "content": [{"type": "video_url", "video_url": {"url": url}}]}).body)
    async with connected(proxy) as client:
        uploads = [asyncio.ensure_future(client.send(body)) for body in bodies]
        await asyncio.sleep(3)
        beside = await _seconds_for_a_jpeg(client)
        require(not any(upload.done() for upload in uploads), "the videos were done before their clients left")
        for upload in uploads:
            upload.cancel()
        after = await _seconds_for_a_jpeg(client)
    await asyncio.sleep(1)
    before = proxy.cpu_seconds()
    await asyncio.sleep(2)
    spent = proxy.cpu_seconds() - before
    require(spent < 0.2, f"the proxy went on working, for {spent:.1f} s of CPU")
    return (
        f"It takes {beside:.2f} s while they are converted, and {after:.2f} s once they have left. "
        f"A second later, the proxy uses {spent / 2:.1%} of a core"
    )


async def _seconds_for_a_jpeg(client: Client) -> float:
    question = Question.of(user("This?", pictures.unseen(pictures.photo((640, 480)))))
    started = time.monotonic()
    await client.ask(question)
    return time.monotonic() - started


def _video(minutes: int, size: tuple[int, int], colour: str) -> bytes:
    """One group of frames is encoded, and then repeated."""
    out = io.BytesIO()
    with av.open(out, "w", format="mp4") as file:
        stream = file.add_stream("libx264", rate=_RATE, options={"preset": "ultrafast"})
        stream.width, stream.height = size
        frame = av.VideoFrame.from_image(Image.new("RGB", size, colour)).reformat(format="yuv420p")  # type: ignore[no-untyped-call]
        group = []
        for number in range(_GROUP):
            frame.pts = number
            group += stream.encode(frame)
        group += stream.encode()
        for number in range(minutes * 60 * _RATE):
            original = group[number % _GROUP]
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base, packet.is_keyframe = stream, original.time_base, original.is_keyframe
            packet.pts = packet.dts = number
            file.mux(packet)
    return out.getvalue()
