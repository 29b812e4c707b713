"""Carries out the plan for a video: the client's own file, a smaller one of the same duration, or images."""

from collections.abc import Sequence
from dataclasses import replace

from proxy.core.conversation import Visual, evenly
from proxy.core.inline_files import InlineFile
from proxy.media import probe, video, video_writer
from proxy.media.workers import ClientWorkers

_SPARE_FRAMES = 128


def with_frames_to_spare(visual: Visual) -> Visual:
    """Keeps more frames than were planned, so that the engine still chooses among them as it would in the original."""
    positions = evenly(range(visual.timeline.length), max(visual.frame_count, _SPARE_FRAMES))
    return replace(visual, positions=positions, frames=visual.frames[:1] * len(positions))


async def file_as_video(workers: ClientWorkers, visual: Visual, file: InlineFile, max_megapixels: int) -> InlineFile:
    """Writes a new file with the planned frames and size, and with the old one's duration and sound."""
    data, size, seconds = file.files[0], video_writer.encodable(visual.size), visual.timeline.seconds
    rate = visual.frame_count / seconds

    def encode() -> bytes:
        times = [number / rate for number in range(visual.frame_count)]
        with video.opened(data, max_megapixels) as source:
            return video_writer.write(video.frames(data, times, size, max_megapixels), size, rate, source)

    key = ("video", visual.frames[0].digest, visual.frame_count, size)
    return InlineFile(video_writer.MIME, await workers.run_video(key, encode, len))


async def file_as_images(
    workers: ClientWorkers, visual: Visual, file: InlineFile, max_megapixels: int
) -> list[InlineFile]:
    def decode() -> list[bytes]:
        times = [visual.timeline.time_of(position) for position in visual.positions]
        return video.jpegs(file.files[0], times, visual.size, max_megapixels)

    key = ("images", visual.frames[0].digest, visual.positions, visual.size)
    frames = await workers.run_video(key, decode, lambda made: sum(map(len, made)))
    return [InlineFile("image/jpeg", frame) for frame in frames]


async def list_as_file(workers: ClientWorkers, visual: Visual, jpegs: Sequence[bytes]) -> InlineFile:
    """Writes a list of frames as a file. An engine times a list by its length, so a thinned list would seem shorter."""
    size, rate = video_writer.encodable(visual.size), len(jpegs) / visual.timeline.seconds

    def encode() -> bytes:
        images = (probe.open_image(jpeg, "JPEG").convert("RGB").resize(size) for jpeg in jpegs)
        return video_writer.write(images, size, rate)

    key = ("list", tuple(frame.digest for frame in visual.frames), visual.size, rate)
    return InlineFile(video_writer.MIME, await workers.run_video(key, encode, len))
