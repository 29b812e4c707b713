"""Decides whether a request asks for all the text of its pages, so that the answers can be checked against them."""

from proxy.core.conversation import Route, Text, parts_of
from proxy.core.json_values import dig
from proxy.models.profile import PageFormat
from proxy.sanitize.plan import Plan
from proxy.sanitize.split import CONSTRAINTS, Transcription
from proxy.sanitize.stages import placeholders

_LONGEST_PROMPT = 4000  # characters


def is_default(plan: Plan) -> bool:
    """Whether the prompt is one that the model's maker gives for whole pages, and nothing has turned the check off."""
    if plan.options.check is False or "check" in plan.settings.disable:
        return False
    if (plan.options.split or plan.settings.split) == "off" or plan.route is Route.COUNT_TOKENS:
        return False
    # The proxy's own reply is not stored, and the rest of a begun answer is not the whole page.
    return _format(plan) is not None and not (plan.native.get("store") or _is_continued(plan))


def of(plan: Plan, wants_json: bool) -> Transcription:
    has_format = dig(plan.fields, "response_format", "type") not in (None, "text")
    is_constrained = wants_json or has_format or any(map(plan.fields.get, CONSTRAINTS)) or _is_continued(plan)
    has_boxes = _format(plan) == "boxes" or (plan.options.coordinates or plan.settings.coordinates) == "pixels"
    may_slice = plan.options.slices != "off" and "slices" not in plan.settings.disable
    return Transcription(
        may_turn=not has_boxes,
        may_cut=may_slice and not (has_boxes or is_constrained),
        geometry=plan.model.geometry if plan.model.knows_cost else None,
        token_cap=plan.settings.max_image_tokens,
        image_formats=plan.model.dialect.capabilities.image_formats,
        max_tokens=plan.max_tokens,
    )


def _is_continued(plan: Plan) -> bool:
    return bool(plan.fields.get("continue_final_message") or plan.features.prefill)


def _format(plan: Plan) -> PageFormat | None:
    profile = plan.model.profile
    if not (profile.page_prompts and plan.messages) or plan.messages[-1].role != "user":
        return None
    text = " ".join(part.text for part in parts_of(plan.messages[-1:], Text))
    if len(text) > _LONGEST_PROMPT:
        return None

    def bare(prompt: str) -> str:
        return "".join(placeholders.without_markers(prompt, profile.placeholder).split())

    return {bare(prompt): form for prompt, form in profile.page_prompts.items()}.get(bare(text))
