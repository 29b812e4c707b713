"""Some models answer in pixels of the image that they saw. A resize must not turn into a silently wrong click."""

from dataclasses import replace

from proxy.conversation import Json, Message, Part, Text, Visual
from proxy.coordinates import Scale, mapped
from proxy.fixes import FixCode
from proxy.sanitize.plan import Plan


def map_coordinates(plan: Plan) -> None:
    """Each message is taken to speak of the newest image up to and including it."""
    if not plan.model.profile.pixel_coordinates:
        return
    visuals, newest = plan.visuals, ""
    # Where an old turn's image is gone, the next one's size is the best guess: an agent's screen seldom changes.
    lost_some = any(fix.code in (FixCode.IMAGE_EVICTED, FixCode.MEDIA_UNREADABLE) for fix in plan.fixes)
    scale = _scale(plan, visuals[0]) if visuals and lost_some else None
    for index, message in enumerate(plan.messages):
        for visual in message.visuals:
            scale, newest = _scale(plan, visual), visual.path
        if scale and message.role not in ("system", "developer") and not plan.limits.counts_disagree:
            plan.messages[index] = changed = _in_pixels_sent(message, scale.reversed())
            if changed != message:
                plan.report(FixCode.COORDINATES_MAPPED, message.path, f"from {scale.target} to {scale.source}")
    if scale:
        plan.coordinates = (newest, scale)


def _scale(plan: Plan, visual: Visual) -> Scale | None:
    """From what the model sees to what it would have seen without the proxy."""
    geometry, unaided = plan.model.geometry, visual.original
    if plan.model.dialect.reads_detail or visual.hints.for_all:  # then the engine would have followed the hints
        unaided = geometry.hinted(unaided, visual.hints)
    scale = Scale(geometry.seen(visual.size), geometry.seen(unaided))
    return scale if scale.source != scale.target else None


def _in_pixels_sent(message: Message, scale: Scale) -> Message:
    def part(old: Part) -> Part:
        return replace(old, text=mapped(old.text, scale)) if isinstance(old, Text) else old

    def call(old: Json) -> Json:
        match old:
            case {"function": {"name": str(name), "arguments": str(arguments)} as function}:
                return old | {"function": {**function, "arguments": mapped(arguments, scale, name)}}
        return old

    fields = dict(message.fields)
    for key in ("reasoning", "reasoning_content"):
        if isinstance(fields.get(key), str):
            fields[key] = mapped(fields[key], scale)
    if fields.get("tool_calls"):
        fields["tool_calls"] = list(map(call, fields["tool_calls"]))
    return replace(message, parts=tuple(map(part, message.parts)), fields=fields)
