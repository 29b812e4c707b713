"""Decides in which form a video is sent, and with how many frames. The budget decides their size.

A video goes as a video, called a clip, wherever the engine takes one. The engine then chooses its frames, so its cost
is not known here, and it is left alone until the engine has said that it is too much. Any other goes as images.
"""

from dataclasses import replace
from itertools import count

from proxy.core.conversation import Size, Timeline, Visual, evenly
from proxy.core.fixes import FixCode
from proxy.media import video as video_files
from proxy.sanitize.plan import Plan
from proxy.sanitize.stages import budget, history, video_hints

_USUAL_FRAMES = 32  # The engines take this many frames of a file, for a family without a rate of its own.
_USUAL_FPS = 2  # Most families that have a rate use this one.
_FEWEST_FRAMES, _MOST_FRAMES = 4, 768  # At such a rate, the engines stay within this range.
_LARGEST_IMAGE = Size(1920, 1920)


def begin_timelines(plan: Plan) -> None:
    """Videos are numbered before any is evicted, so that an earlier answer about "video 2" stays true."""
    numbers = count(1)

    def begun(video: Visual) -> Visual:
        timeline = Timeline(next(numbers), video.frame_count)
        video = replace(video, timeline=timeline, positions=tuple(range(timeline.length)))
        rate = video_hints.list_rate(plan, video)
        if rate is None and plan.model.is_clip(video):
            return replace(video, timeline=replace(timeline, rate=plan.prompting.video.list_rate, is_timed=False))
        return replace(video, timeline=replace(timeline, rate=rate or 1, is_timed=rate is not None))

    plan.swap_visuals([begun(visual) if visual.is_video else visual for visual in plan.visuals])


def choose_frames(plan: Plan) -> None:
    """Settles the form and the frames of each video, as far as it has been loaded."""
    if any(visual.is_video for visual in plan.visuals):
        _choose_form(plan)
        _apply_edit_lists(plan)
        _sample_files(plan)
        _sample_to_limits(plan)


def _choose_form(plan: Plan) -> None:
    """Where the newest turn has more videos than the engine takes in one prompt, they go as images."""
    newest = [visual for visual in plan.visuals if plan.model.is_clip(visual) and not visual.in_history]
    if plan.limits.clips is not None and len(newest) > plan.limits.clips:
        plan.swap_visuals([replace(v, as_images=True) if v.is_video and not v.in_history else v for v in plan.visuals])


def _apply_edit_lists(plan: Plan) -> None:
    """An engine that counts hidden frames takes a trimmed video to be longer, and samples frames that do not exist."""

    def applied(visual: Visual) -> Visual:
        timeline = visual.timeline
        if not (timeline.is_edited and plan.model.is_clip(visual)):
            return visual
        corrections = (*timeline.corrections, "rewritten, since its header miscounts the frames that are shown")
        return replace(visual, timeline=replace(timeline, corrections=corrections))

    if not plan.model.dialect.capabilities.follows_edit_lists:
        plan.swap_visuals(map(applied, plan.visuals))


def _sample_files(plan: Plan) -> None:
    """Gives each file its frames: those to be sent as images, or for a clip those that the engine is likely to take."""

    def chosen(video: Visual) -> Visual:
        timeline, wanted = video.timeline, video_hints.frames_wanted(plan, video)
        if plan.model.is_clip(video):
            most = max(wanted or _likely_taken(plan, timeline), _FEWEST_FRAMES)
        else:
            most = wanted or plan.settings.max_video_frames or _USUAL_FRAMES
            most = min(most, video_hints.most_frames(plan, video) or most)
            cause = f"A video's frames are sent as images of at most {_LARGEST_IMAGE}."
            video = plan.resized(video, video.size.fitted_in(_LARGEST_IMAGE), cause)
        positions = evenly(range(timeline.length), min(most, _MOST_FRAMES))
        return replace(video, positions=positions, frames=video.frames[:1] * len(positions))

    plan.swap_visuals([chosen(visual) if visual.timeline.file else visual for visual in plan.visuals])


def _likely_taken(plan: Plan, timeline: Timeline) -> int:
    profile = plan.model.profile
    if profile.video and profile.video.fps:
        return int(profile.video.fps * timeline.seconds)
    if not profile.has_geometry:  # Either rule may hold, and too high an estimate does less harm.
        return max(_USUAL_FRAMES, int(_USUAL_FPS * timeline.seconds))
    return _USUAL_FRAMES


def _sample_to_limits(plan: Plan) -> None:
    newest = [visual for visual in plan.visuals if not visual.in_history and not plan.model.is_clip(visual)]
    videos = sum(visual.is_video for visual in newest)

    def most_images(video: Visual) -> int:
        limits = [video_hints.most_frames(plan, video)]
        if not video.timeline.file:  # A file's frames were chosen by the hints already.
            limits.append(int(video_hints.number(plan, video, *video_hints.FRAME_COUNTS) or 0))
            if not any(limits):
                limits.append(_USUAL_FRAMES)
        images = plan.limits.images
        if images is not None:
            limits.append(max(1, images if video.in_history else (images - (len(newest) - videos)) // videos))
        return min(filter(None, limits), default=video.frame_count)

    def most_in_clip(clip: Visual) -> int:
        limits = [video_hints.most_frames(plan, clip)]
        # The engine would cut off the end of a longer list, unless the client has given it another limit.
        if not clip.timeline.file and not video_hints.sets_list_limit(plan):
            limits.append(plan.prompting.video.longest_list)
        return min(filter(None, limits), default=clip.frame_count)

    def limited(video: Visual) -> Visual:
        if video_hints.most_frames(plan, video) == 1:  # A clip has at least two.
            video = replace(video, as_images=True)
        return _sampled(plan, video, most_in_clip(video) if plan.model.is_clip(video) else most_images(video))

    plan.swap_visuals([limited(visual) if visual.is_video else visual for visual in plan.visuals])


def sample_to_item_limit(plan: Plan) -> None:
    """The engine's limit on one item holds for a whole clip, which must meet it without going below the floor."""
    limit = plan.limits.item_tokens
    if not (limit and plan.limits.prices_clips):
        return

    def limited(clip: Visual) -> Visual:
        return _sampled(plan, clip, clip.frame_count * limit // plan.cost(budget.at_floor(plan, [clip])))

    plan.swap_visuals([limited(visual) if plan.model.is_clip(visual) else visual for visual in plan.visuals])


def sample_to_budget(plan: Plan) -> None:
    """Halves the longest videos until the newest turn fits at the floor. An old video gets the budget of a new one."""
    if plan.limits.context is None or not any(visual.is_video for visual in plan.visuals):
        return
    available = budget.available_tokens(plan)

    def most_frames(visuals: list[Visual]) -> int:
        most = max(visual.frame_count for visual in visuals)
        while most > 1:
            smallest = budget.at_floor(plan, [_fewer(plan, visual, most) for visual in visuals])
            if budget.required_tokens(plan, smallest) <= available:
                break
            most //= 2
        return most

    newest = [visual for visual in plan.visuals if not visual.in_history and plan.is_priced(visual)]
    shared = most_frames(newest) if newest else 0

    def fitted(video: Visual) -> Visual:
        sampled = _sampled(plan, video, most_frames([video]) if video.in_history else shared)
        plan.is_squeezed |= sampled is not video
        return sampled

    plan.swap_visuals([fitted(v) if v.is_video and plan.is_priced(v) else v for v in plan.visuals])
    if any(visual.as_images for visual in plan.visuals):
        history.keep_to_limits(plan)


def label_frames(plan: Plan) -> None:
    """Bare images would tell the model neither where one video ends nor when anything happens."""

    def label(timeline: Timeline, position: int) -> str:
        if timeline.is_timed:
            return f"Video {timeline.number} at {round(timeline.time_of(position), 2):g} s:"
        return f"Video {timeline.number}, frame {position + 1} of {timeline.length}:"

    def labelled(video: Visual) -> Visual:
        return replace(video, labels=tuple(label(video.timeline, position) for position in video.positions))

    plan.swap_visuals([labelled(v) if v.is_video and not plan.model.is_clip(v) else v for v in plan.visuals])


def _sampled(plan: Plan, video: Visual, most: int) -> Visual:
    fewer = _fewer(plan, video, most)
    if fewer is not video:
        plan.report(FixCode.VIDEO_SAMPLED, video.path, f"{fewer.frame_count} of {video.timeline.length} frames kept")
    return fewer


def _fewer(plan: Plan, visual: Visual, most: int) -> Visual:
    is_clip = plan.model.is_clip(visual)
    most = max(most, 2 if is_clip else 1)
    if visual.frame_count <= most:
        return visual
    if is_clip and _would_seem_shorter(plan, visual):  # The labels of images state each frame's time.
        visual, is_clip, most = replace(visual, as_images=True), False, min(most, plan.limits.images or most)
    if not is_clip:
        return visual.with_frames(evenly(range(visual.frame_count), most))
    # A clip's frames share its duration equally, so each is taken from the start of its share. Many models pair them.
    most -= most % 2
    fewer = visual.with_frames([number * visual.frame_count // most for number in range(most)])
    return replace(fewer, as_file=plan.prompting.video.files)  # Only a file can state its duration.


def _would_seem_shorter(plan: Plan, clip: Visual) -> bool:
    """Whether a clip with fewer frames has no way to tell the model its duration."""
    if not clip.timeline.is_timed:
        return False
    family = plan.model.profile.video
    # An engine takes `fps` only if it trusts its clients, which a request for the sound shows.
    if family and family.timed_by_fps and not video_hints.wants_sound(plan):
        return True
    return not (plan.prompting.video.files and video_files.available())
