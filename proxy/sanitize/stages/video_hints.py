"""What a client asks of a video's frames and sound, and what becomes of those fields when the video is changed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from proxy.core.conversation import Visual
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig, without
from proxy.sanitize.plan import Plan

_PROCESSOR = "mm_processor_kwargs"
# The engines look for video hints in these places of a request.
_PLACES = (("media_io_kwargs", "video"), (_PROCESSOR, "videos_kwargs"), (_PROCESSOR, "video"), (_PROCESSOR,))
FRAME_COUNTS = ("num_frames", "nframes")
_SOUND = ("use_audio_in_video", "load_audio_from_video")
_ALL = (
    "fps",
    "max_frames",
    "duration",
    "total_num_frames",
    "frames_indices",
    "do_sample_frames",
    *FRAME_COUNTS,
    *_SOUND,
)
_SMALLEST, _LARGEST = 1e-4, 1e6


def number(plan: Plan, video: Visual, *names: str) -> float | None:
    """Returns the first usable value of these hints, from the video's own part or else from the request."""
    for source in (video.options, video.extra, *_sources(plan)):
        for name in names:
            value = source.get(name)
            if isinstance(value, int | float) and not isinstance(value, bool) and _SMALLEST <= value <= _LARGEST:
                return value
    return None


def frames_wanted(plan: Plan, video: Visual) -> int | None:
    """Returns how many frames of a file the client asks for. As on the engines, the lowest of its limits holds."""
    fps = number(plan, video, "fps")
    limits = [number(plan, video, *FRAME_COUNTS), fps and fps * video.timeline.seconds]
    if not any(limits):
        return None
    limits.append(number(plan, video, "max_frames"))
    return max(1, int(min(filter(None, limits)) + 1e-6))


def list_rate(plan: Plan, video: Visual) -> float | None:
    """Returns a frame list's rate, if the client states one. The list may be a sample of a longer video."""
    length, fps = video.timeline.length, number(plan, video, "fps")
    duration = number(plan, video, "duration")
    if duration:
        return length / duration
    return fps and fps * length / (number(plan, video, "total_num_frames") or length)


def sets_list_limit(plan: Plan) -> bool:
    """Whether the client tells the engine how many frames of a list to keep."""
    return dig(plan.fields, *_PLACES[0], "num_frames") is not None


def wants_sound(plan: Plan) -> bool:
    return any(source.get(name) for source in _sources(plan) for name in _SOUND)


def settle(plan: Plan) -> None:
    """The hints reach the engine as they came, unless they speak of frames that it no longer gets."""
    videos = [visual for visual in plan.visuals if visual.is_video]
    clips = list(filter(plan.model.is_clip, videos))
    plan.swap_visuals([v if plan.model.is_clip(v) else _without_hints(plan, v) for v in plan.visuals])
    if videos and not clips:
        for place in _PLACES:
            _drop(plan, place, _ALL, "the video is sent as images, which the proxy has chosen")
    elif any(clip.is_thinned for clip in clips):
        for place in _PLACES[1:]:  # A processor fails if it is asked for more frames than there are.
            _drop(plan, place, FRAME_COUNTS, "the video has fewer frames now")
        _restate_rate(plan, clips)


def _restate_rate(plan: Plan, clips: list[Visual]) -> None:
    """Processors that weave the sound between the frames go by `fps`, and not by the file's own rate."""
    rates = {round(clip.frame_count / clip.timeline.seconds, 6) for clip in clips}
    if len(rates) == 1 and wants_sound(plan):
        # It is rounded up, since a processor that samples at this rate rounds the number of frames down.
        fps = round(rates.pop() + 1e-6, 6)
        for place in _PLACES[1:-1]:
            _drop(plan, place, ("fps",), "the video has fewer frames now")
        plan.fields[_PROCESSOR] = {**(plan.fields.get(_PROCESSOR) or {}), "fps": fps}
        plan.report(FixCode.VIDEO_SAMPLED, f"{_PROCESSOR}.fps", f"set to {fps}, to keep the sound in step")


def _without_hints(plan: Plan, visual: Visual) -> Visual:
    dropped = [name for name in _ALL if name in visual.options or name in visual.extra]
    if not (visual.is_video and dropped):
        return visual
    plan.report(FixCode.FIELD_DROPPED, visual.path, f"{', '.join(dropped)}: the proxy chooses the frames instead")
    return replace(visual, options=without(visual.options, *_ALL), extra=without(visual.extra, *_ALL))


def _sources(plan: Plan) -> list[Mapping[str, Any]]:
    sources = [dig(plan.fields, *place) for place in _PLACES]
    return [source for source in sources if isinstance(source, Mapping)]


def _drop(plan: Plan, place: tuple[str, ...], names: tuple[str, ...], reason: str) -> None:
    source = dig(plan.fields, *place)
    present = [name for name in names if isinstance(source, Mapping) and name in source]
    if not present:
        return
    plan.report(FixCode.FIELD_DROPPED, ".".join(place), f"{', '.join(present)}: {reason}")
    field, rest = place[0], without(source, *names)
    if len(place) > 1:
        others = without(plan.fields[field], place[1])
        rest = {**others, place[1]: rest} if rest else others
    # vLLM refuses these fields unless it trusts its clients, so one that has become empty is left out.
    if rest:
        plan.fields[field] = rest
    else:
        del plan.fields[field]
