"""A plan as the public JSON of `explain`. Keys may be added, but none renamed: see docs/troubleshooting.md."""

import re
from dataclasses import replace
from typing import Any

from proxy.core.conversation import Json, Size, Visual
from proxy.core.errors import ProxyError
from proxy.core.inline_files import InlineFile
from proxy.engines import wire
from proxy.explain import summary
from proxy.media import formats
from proxy.sanitize import text_size
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.plan import Certainty, Plan

_INLINE = re.compile(r"data:[\w/+.;=-]{0,100};base64,|(?=[A-Za-z0-9+/]{256})")
_MEDIA_KEYS = ("url", "data", "file_data", "image_embeds", "audio_embeds")


def build(call: EngineCall | None, refusal: ProxyError | None, with_data: bool) -> Json:
    report: Json = {
        "model": None,
        "refusal": refusal and {"code": refusal.code.value, "param": refusal.param, "message": refusal.message},
        "summary": [],
        "fixes": [],
        "images": [],
        "budget": None,
        "prompt": None,
        "request": None,
    }
    if call is None:
        return report
    plan, model = call.plan, call.plan.model
    slots = plan.image_count(plan.visuals)
    report |= {
        "model": {
            "name": model.name,
            "profile": model.profile.name,
            "engine": model.dialect.name,
            "template": plan.prompting.template.origin,
        },
        "images": [_image(plan, visual, slots, not refusal, with_data) for visual in plan.visuals],
        "budget": _budget(plan),
        "prompt": _prompt(plan, slots),
    }
    if refusal:  # nothing is sent, and so nothing is fixed
        return report
    return report | {
        "summary": summary.summarize(plan),
        "fixes": [
            {"code": fix.code.value, "param": fix.path, "detail": fix.detail, "reason": summary.reason_for(plan, fix)}
            for fix in plan.fixes
        ],
        "request": _shown(call.body, with_data),
    }


def _image(plan: Plan, visual: Visual, slots: int, is_sent: bool, with_data: bool) -> Json:
    received, sent = (_view(plan, visual, size, slots) for size in (visual.original, visual.size))
    is_clip = plan.model.is_clip(visual)
    if with_data:
        first = visual.frames[0]
        mime = formats.IMAGES.get(first.format)  # a PDF is no image, and would be repeated for each page
        received["url"] = mime and str(InlineFile(mime, first.data))
        url = visual.urls[0]
        sent["url"] = received["url"] if is_clip else str(url)  # a clip is shown by its first frame
    return {
        "param": visual.path,
        "frames": visual.frame_count,
        "as_video": is_clip,
        "received": received,
        "sent": sent if is_sent else None,
    }


def _view(plan: Plan, visual: Visual, size: Size, slots: int) -> Json:
    tokens = _tokens(plan, visual, size, slots)
    model = plan.model
    grid = model.geometry.grid(size, slots) if tokens and not model.profile.is_generic else None
    return {**size._asdict(), "grid": grid and {"columns": grid.width, "rows": grid.height}, "tokens": tokens}


def _tokens(plan: Plan, visual: Visual, size: Size, slots: int) -> int | None:
    each = plan.model.geometry.tokens(size, slots)
    return each and each * plan.model.billed_frames(visual)


def _budget(plan: Plan) -> Json:
    text, images, context = plan.text.tokens, plan.cost(plan.visuals), plan.limits.context
    bounds = [plan.max_tokens, context and max(0, context - text - images)]
    return {
        "text": text,
        "text_is_counted": plan.text.certainty is Certainty.COUNTED,
        "images": images,
        "answer": min((bound for bound in bounds if bound is not None), default=None),
        "context": context,
    }


def _prompt(plan: Plan, slots: int) -> str:
    """Rendered here, not by the engine: vLLM's /tokenize would leave it believing that it has the images cached."""
    messages, number = [], 1
    for message in plan.messages:
        folds = []
        for visual in message.visuals:
            name = (
                f"video of {visual.frame_count} frames"
                if visual.is_video
                else plan.model.profile.placeholder_for(number)
            )
            about = "about " if plan.model.is_clip(visual) else ""
            folds.append(f"⟦{name or 'image'} {about}{_tokens(plan, visual, visual.size, slots)} tokens⟧")
            number += plan.model.image_count(visual)
        # A video, too, takes one fold.
        parts = (
            replace(part, is_video=False, labels=(), urls=(InlineFile(None, b""),))
            if isinstance(part, Visual)
            else part
            for part in message.parts
        )
        messages.append(wire.in_one_text(message.with_parts(parts), folds) if folds else message)
    return text_size.prompt(replace(plan, messages=messages))


def _shown(value: Any, with_data: bool, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _shown(item, with_data, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_shown(item, with_data, key) for item in value]
    if isinstance(value, InlineFile):
        return str(value) if with_data else f"{value.header}[{len(value) - len(value.header)} characters]"
    if isinstance(value, str) and not with_data and key in _MEDIA_KEYS and (match := _INLINE.match(value)):
        return f"{match[0]}[{len(value) - match.end()} characters]"
    return value
