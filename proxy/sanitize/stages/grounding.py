"""Some models answer in pixels of the image that they saw. A resize must not turn into a silently wrong click."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle

from proxy.core.conversation import Json, Message, Part, Size, Text, Visual, parts_of
from proxy.core.fixes import FixCode
from proxy.reply.coordinates import CoordinateRules, Scale, mapped
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources

# A second look shrinks each scale's images by a ratio of their own, so that a point also tells which it is in.
_SECOND_LOOK_RATIOS = (0.75, 0.5, 0.3)
# This finds a screen's size or a range such as 0-1000. It changes no number, and only asks for more evidence.
_A_SIZE = re.compile(r"(?<![0-9])(?:[0-9]{3,4}[^0-9]{1,40}[0-9]{3,4}|999|1000)(?![0-9])")


def maps_pixels(plan: Plan) -> bool:
    """Returns whether the model answers in pixels. The request overrides the operator, who overrides the profile."""
    return (
        "coordinates" not in plan.settings.disable and (_declared(plan) or plan.model.profile.coordinates) == "pixels"
    )


def resize_for_second_look(plan: Plan) -> None:
    sizes = plan.options.second_look
    if sizes:
        plan.swap_visuals(visual.sized(sizes.get(_name(visual), visual.size)) for visual in plan.visuals)


async def map_coordinates(plan: Plan, resources: Resources) -> None:
    """Sets the rules for the reply, and puts the model's earlier answers back into the pixels that it sees."""
    if not (plan.leaves_room_for_answer and maps_pixels(plan)):
        _note_unknown_convention(plan)
        return
    images = {_name(visual): _scale(plan, visual) for visual in plan.visuals}
    stored = plan.stored_scale
    if not stored and all(scale.source == scale.target for scale in images.values()):
        return
    is_sizing_known = await _is_sizing_known(plan, resources)
    rules = _map_history(plan, may_rewrite=is_sizing_known is not False)
    if plan.generates and not plan.options.second_look:
        plan.coordinates = replace(
            rules, is_sizing_known=is_sizing_known, other_sizes=_other_sizes(plan, rules), images=images
        )


def _other_sizes(plan: Plan, rules: CoordinateRules) -> dict[Scale, Size]:
    """There are none if a resized image cannot be sent again, or not any smaller. Its pixels would look like data."""
    geometries = {_scale(plan, visual): plan.geometry_of(visual) for visual in plan.visuals}
    resized = [scale for scale in reversed(rules.scales) if scale.source != scale.target]
    sizes = {
        scale: geometries[scale].seen(scale.source.scaled(ratio)) if scale in geometries else scale.source
        for scale, ratio in zip(resized, cycle(_SECOND_LOOK_RATIOS))
    }
    return {} if any(size == scale.source for scale, size in sizes.items()) else sizes


def _declared(plan: Plan) -> str | None:
    return plan.options.coordinates or plan.settings.coordinates


def _note_unknown_convention(plan: Plan) -> None:
    """If such a model answers in pixels, they are those of the resized image, and only the client can tell."""
    if not plan.generates or _declared(plan) or plan.model.profile.coordinates != "unknown":
        return
    for visual in plan.visuals:
        if visual.is_resized and not (visual.is_video or visual.frames[0].is_pdf_page):
            detail = f"any pixels in the reply are those of {visual.size}, not of {visual.original}"
            plan.report(FixCode.COORDINATES_UNMAPPED, visual.path, detail)


async def _is_sizing_known(plan: Plan, resources: Resources) -> bool | None:
    """Asks whether the engine sees the resized images as predicted. None means that it cannot be asked."""
    resized = [visual for visual in plan.visuals if visual.is_resized]
    if not resized or resources.is_dry_run or not plan.generates:
        return True
    sizes = {visual.size for visual in resized if not visual.is_video}
    agrees = None
    if sizes and not (plan.model.profile.is_generic or plan.fields.get("mm_processor_kwargs")):
        probe = plan.settings.probe
        if probe != "off":
            agrees = await resources.costs.are_as_predicted(sizes, resources.query, may_generate=probe == "auto")
    if agrees is None and plan.limits.cost_factor != 1:
        return False  # The engine has refused this very request with a count of its own.
    return None if agrees and resized[-1].is_video else agrees  # An image's cost says nothing of a video's scale.


def _map_history(plan: Plan, may_rewrite: bool) -> CoordinateRules:
    """Each answer is mapped by what came before it, as it was when the model wrote it. Returns the rules at the end."""
    stored, visuals = plan.stored_scale, plan.visuals
    rules = CoordinateRules((), (), plan.model.profile.coordinate_forms, is_declared=_declared(plan) == "pixels")
    needs_look = bool(
        _A_SIZE.search(json.dumps(plan.fields.get("tools"), ensure_ascii=False)) or (stored and stored.is_unclear)
    )
    rules = replace(rules, forms_need_a_look=needs_look)
    if stored:
        scales = (Scale(stored.source, stored.target),)
        rules = replace(rules, scales=scales, newest=scales, path="previous_response_id")
    elif any(fix.code in (FixCode.IMAGE_EVICTED, FixCode.MEDIA_UNREADABLE) for fix in plan.fixes):
        # An answer whose image is gone goes by the next image, since an agent's screen seldom changes.
        rules = replace(rules, scales=(_scale(plan, visuals[0]),), newest=(_scale(plan, visuals[0]),))
    for index, message in enumerate(plan.messages):
        if message.role in ("system", "developer", "user"):
            states_a_size = any(_A_SIZE.search(part.text) for part in parts_of([message], Text))
            rules = replace(rules, forms_need_a_look=True) if states_a_size else rules
        is_answer = message.role == "assistant" and may_rewrite
        if is_answer and (changed := _in_pixels_seen(message, rules.reversed())) != message:
            plan.messages[index] = changed
            plan.report(FixCode.COORDINATES_MAPPED, message.path, "an earlier answer, into the pixels that are sent")
        if message.visuals:
            rules = _with_images(plan, message, rules)
    return rules


def _with_images(plan: Plan, message: Message, rules: CoordinateRules) -> CoordinateRules:
    newest = _distinct(_scale(plan, visual) for visual in message.visuals)
    path = next((visual.path for visual in reversed(message.visuals) if visual.is_resized), rules.path)
    return replace(rules, scales=_distinct([*rules.scales, *newest]), newest=newest, path=path)


def _distinct(scales: Iterable[Scale]) -> tuple[Scale, ...]:
    """Keeps the last of each, so that the newest image's scale comes last."""
    return tuple(dict.fromkeys([*scales][::-1]))[::-1]


def _name(visual: Visual) -> tuple[str, int]:
    return visual.path, visual.frames[0].page


def _scale(plan: Plan, visual: Visual) -> Scale:
    geometry, unaided = plan.geometry_of(visual), visual.original
    if visual.hints.for_all:  # An engine that refuses the field would have followed it, had it been allowed to.
        unaided = geometry.hinted(unaided, visual.hints)
    return Scale(geometry.seen(visual.size), geometry.seen(unaided))


def _in_pixels_seen(answer: Message, rules: CoordinateRules) -> Message:
    def part(old: Part) -> Part:
        return replace(old, text=mapped(old.text, rules)) if isinstance(old, Text) else old

    def call(old: Json) -> Json:
        match old:
            case {"function": {"name": str(name), "arguments": str(arguments)} as function}:
                return old | {"function": {**function, "arguments": mapped(arguments, rules, name)}}
        return old

    fields = dict(answer.fields)
    for key in ("reasoning", "reasoning_content"):
        if isinstance(fields.get(key), str):
            fields[key] = mapped(fields[key], rules)
    if fields.get("tool_calls"):
        fields["tool_calls"] = list(map(call, fields["tool_calls"]))
    return replace(answer, parts=tuple(map(part, answer.parts)), fields=fields)
