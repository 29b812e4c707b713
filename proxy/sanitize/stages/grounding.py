"""Some models answer in pixels of the image that they saw. A resize must not turn into a silently wrong click."""

from dataclasses import replace

from proxy.core.conversation import Json, Message, Part, Size, Text, Visual, parts_of
from proxy.core.fixes import FixCode
from proxy.discovery.model_info import ModelInfo
from proxy.models.coordinate_forms import Forms
from proxy.reply.coordinates import Scale, mapped
from proxy.sanitize.plan import Plan
from proxy.settings.schema import SanitizerSettings


def maps_pixels(model: ModelInfo, settings: SanitizerSettings) -> bool:
    """Returns whether the model answers in pixels that are to be mapped. The operator overrides the profile."""
    if "coordinates" in settings.disable:
        return False
    if settings.coordinates:
        return settings.coordinates == "pixels"
    return model.profile.coordinates == "pixels"


def sizes_relied_on(plan: Plan) -> set[Size]:
    """Returns the sizes of the images that the engine must treat as predicted for the mapping to be right."""
    if not (plan.generates and maps_pixels(plan.model, plan.settings)):
        return set()
    return {visual.size for visual in plan.visuals if not visual.is_video and _scale(plan, visual)}


def map_coordinates(plan: Plan) -> None:
    """Each message is taken to speak of the newest image up to and including it."""
    has_images = plan.came_with_media or plan.stored_scale
    if not (has_images and plan.leaves_room_for_answer and maps_pixels(plan.model, plan.settings)):
        return
    visuals, newest = plan.visuals, ""
    if not (plan.stored_scale or any(_scale(plan, visual) for visual in visuals)):
        return  # Nothing is to be mapped, so the prompts need not be searched.
    # Where an old turn's image is gone, the next one's size is the best guess: an agent's screen seldom changes.
    lost_some = any(fix.code in (FixCode.IMAGE_EVICTED, FixCode.MEDIA_UNREADABLE) for fix in plan.fixes)
    scale = _scale(plan, visuals[0]) if visuals and lost_some else None
    forms = plan.model.profile.coordinate_forms
    if plan.stored_scale:
        scale, newest = Scale(plan.stored_scale.source, plan.stored_scale.target), "previous_response_id"
        forms = forms.with_bare(forms.bare or plan.stored_scale.maps_bare_points)
    for index, message in enumerate(plan.messages):
        if not forms.bare and _asks_for_a_place(message, forms):
            forms = forms.with_bare(True)
        for visual in message.visuals:
            scale, newest = _scale(plan, visual), visual.path
        if scale and message.role not in ("system", "developer") and not plan.limits.counts_disagree:
            plan.messages[index] = changed = _in_pixels_sent(message, replace(scale, forms=forms).reversed())
            if changed != message:
                plan.report(FixCode.COORDINATES_MAPPED, message.path, f"from {scale.target} to {scale.source}")
    if scale:
        plan.coordinates = (newest, replace(scale, forms=forms))


def note_unknown_convention(plan: Plan) -> None:
    """If such a model answers in pixels, they are those of the resized image, and only the client can tell."""
    if not plan.generates or plan.settings.coordinates or plan.model.profile.coordinates != "unknown":
        return
    for visual in plan.visuals:
        if visual.is_resized and not (visual.is_video or visual.frames[0].is_pdf_page):
            detail = f"any pixels in the reply are those of {visual.size}, not of {visual.original}"
            plan.report(FixCode.COORDINATES_UNMAPPED, visual.path, detail)


def _asks_for_a_place(message: Message, forms: Forms) -> bool:
    """From such a message on, an answer that is only a pair of numbers is a point rather than data."""
    is_prompt = message.role in ("system", "developer", "user")
    return is_prompt and any(forms.asks_for_a_place(part.text) for part in parts_of([message], Text))


def _scale(plan: Plan, visual: Visual) -> Scale | None:
    """Returns the scale from what the model sees to what it would have seen without the proxy, if they differ."""
    geometry, unaided = plan.model.geometry, visual.original
    engine_follows_hints = plan.model.dialect.capabilities.reads_detail or visual.hints.for_all
    if engine_follows_hints:
        unaided = geometry.hinted(unaided, visual.hints)
    scale = Scale(geometry.seen(visual.size), geometry.seen(unaided))
    return scale if scale.source != scale.target else None


def _in_pixels_sent(message: Message, scale: Scale) -> Message:
    if message.role != "assistant":  # A tool's result such as [120, 45] is data, and not a point.
        scale = replace(scale, forms=scale.forms.with_bare(False))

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
