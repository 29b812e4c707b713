"""How many of a video's frames are kept. Their size is the budget's affair."""

from proxy.conversation import Visual
from proxy.fixes import FixCode
from proxy.sanitize import budget
from proxy.sanitize.plan import Plan


def sample_to_limits(plan: Plan) -> None:
    newest = [visual for visual in plan.visuals if not visual.in_history]
    videos = sum(visual.is_video for visual in newest)

    def most_frames(video: Visual) -> int:
        most, limit = plan.settings.max_video_frames, plan.limits.images
        if limit is None or plan.model.is_clip(video):
            return most
        return min(most, limit if video.in_history else (limit - (len(newest) - videos)) // videos)

    plan.swap_visuals([_sampled(plan, v, most_frames(v)) if v.is_video else v for v in plan.visuals])


def sample_to_budget(plan: Plan) -> None:
    """Halves the longest videos until the newest turn fits at the floor. An old video gets the room of a new one."""
    if plan.limits.context is None or not any(visual.is_video for visual in plan.visuals):
        return
    room = budget.room(plan)

    def most_frames(together: list[Visual]) -> int:
        most = max(visual.frame_count for visual in together)
        while most > 1 and budget.need(plan, budget.at_floor(plan, [v.sampled(most) for v in together])) > room:
            most //= 2
        return most

    newest = [visual for visual in plan.visuals if not visual.in_history]
    shared = most_frames(newest) if newest else 0
    plan.swap_visuals(
        [_sampled(plan, v, most_frames([v]) if v.in_history else shared) if v.is_video else v for v in plan.visuals]
    )


def _sampled(plan: Plan, video: Visual, most: int) -> Visual:
    if video.frame_count <= max(most, 1):
        return video
    plan.report(FixCode.VIDEO_SAMPLED, video.path, f"{max(most, 1)} of {video.frame_count} frames kept")
    return video.sampled(max(most, 1))
