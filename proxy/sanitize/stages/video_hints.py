"""What a client asks of a video's frames and sound, and what becomes of those fields when the video is changed."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from proxy.core.conversation import Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig, without
from proxy.sanitize.plan import Plan
from proxy.sanitize.stages import history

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
_IN_STEP = 0.05  # Frame rates that differ by less than this share count as one.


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
    return max(1, int(min(filter(None, limits)) + 1e-6)) if any(limits) else None


def most_frames(plan: Plan, video: Visual) -> int | None:
    """Returns the lower of the client's and the operator's limits. Only some processors follow `max_frames`."""
    limits = (number(plan, video, "max_frames"), plan.settings.max_video_frames)
    return min((max(1, int(limit)) for limit in limits if limit), default=None)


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
    for video in videos:
        if video not in clips and video.timeline.has_sound and wants_sound(plan) and plan.must_send(video):
            message = (
                "This video can reach the model only as images, which have no sound. "
                "Send its sound as an audio part, and leave out use_audio_in_video."
            )
            raise ProxyError(ErrorCode.UNSUPPORTED_FIELD, message).at(video.path)
    if videos and not clips:
        for place in _PLACES:
            _drop(plan, place, _ALL, "the video is sent as images, which the proxy has chosen")
    elif any(clip.is_thinned for clip in clips):
        for place in _PLACES[1:]:  # A processor fails if it is asked for more frames than there are.
            _drop(plan, place, FRAME_COUNTS, "the video has fewer frames now")
        _restate_rate(plan, clips)


def _restate_rate(plan: Plan, clips: list[Visual]) -> None:
    """Processors that weave the sound between the frames go by `fps`, and not by the file's own rate."""
    if not wants_sound(plan):
        return
    rate = _rate(clips[-1])
    out_of_step = [clip for clip in clips if not math.isclose(_rate(clip), rate, rel_tol=_IN_STEP)]
    for clip in filter(plan.must_send, out_of_step):
        message = "These videos fit only at different frame rates, which puts their sound out of step. Send one."
        raise ProxyError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message).at(clip.path)
    indexes = [index for index, visual in enumerate(plan.visuals) if visual in out_of_step]
    history.evict(plan, indexes, "its sound would be out of step at the newest video's frame rate")
    # It is rounded up, since a processor that samples at this rate rounds the number of frames down.
    fps = round(round(rate, 6) + 1e-6, 6)
    for place in _PLACES[1:-1]:
        _drop(plan, place, ("fps",), "the video has fewer frames now")
    plan.fields[_PROCESSOR] = {**(plan.fields.get(_PROCESSOR) or {}), "fps": fps}
    plan.report(FixCode.VIDEO_SAMPLED, f"{_PROCESSOR}.fps", f"set to {fps}, to keep the sound in step")


def _rate(clip: Visual) -> float:
    return clip.frame_count / clip.timeline.seconds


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
