"""A plan as the public JSON of `explain`. Keys may be added, but none renamed: see docs/reference/reports.md."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from proxy.core.conversation import Json, Size, Visual
from proxy.core.errors import ProxyError
from proxy.core.inline_files import InlineFile
from proxy.engines import wire
from proxy.explain import summary
from proxy.media import formats, probe
from proxy.sanitize import text_size
from proxy.sanitize.engine_call import EngineCall
from proxy.sanitize.plan import Certainty, Plan
from proxy.sanitize.stages import detail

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
            "page_prompts": model.profile.page_prompts,
        },
        "images": [each for visual in plan.visuals for each in _images(plan, visual, slots, not refusal, with_data)],
        "budget": _budget(plan),
        "prompt": _prompt(plan, slots),
    }
    if refusal:  # Nothing is sent, and so nothing is fixed.
        return report
    return report | {
        "summary": summary.summarize(plan),
        "fixes": [
            {"code": fix.code.value, "param": fix.path, "detail": fix.detail, "reason": summary.reason_for(plan, fix)}
            for fix in plan.fixes
        ],
        "request": _shown(call.body, with_data),
    }


def _images(plan: Plan, visual: Visual, slots: int, is_sent: bool, with_data: bool) -> Iterator[Json]:
    """Yields one entry for an image, a page or a video, and one for each slice of a sliced image."""
    is_clip, first = plan.model.is_clip(visual), visual.frames[0]
    boxes = visual.slices.boxes if visual.slices else (None,)
    for index, box in enumerate(boxes):
        received = _view(plan, visual, visual.original, slots - len(boxes) + 1)
        sent = _view(plan, visual, visual.size, slots)
        if with_data:
            mime = None if first.is_page else formats.IMAGES[first.format]  # Each page would repeat its whole file.
            received["url"] = str(InlineFile(mime, first.data)) if mime and index == 0 else None
            sent["url"] = received["url"] if is_clip else str(visual.urls[index])  # A clip is shown by its first frame.
            if first.is_page and not (is_sent or box):  # No other picture of this page is in the report.
                received["url"] = sent["url"]
            elif first.format == "WEBP":  # Some browsers ignore its EXIF turn, so the inspector makes it.
                with probe.open_image(first.data, first.format) as image:
                    received["orientation"] = probe.orientation(image)
        yield {
            "param": visual.path,
            "page": first.page_number or None,
            "slice": box and {"number": index + 1, "count": len(boxes), "box": box._asdict()},
            "frames": 1 if box else visual.frame_count,
            "as_video": is_clip,
            "received": received,
            "sent": sent if is_sent else None,
            "effective": _effective(plan, visual, slots),
            "detail_lost": detail.is_lost(plan, visual, slots),
        }


def _effective(plan: Plan, visual: Visual, slots: int) -> Json | None:
    """What the vision encoder gets, after the model's own processing."""
    if not plan.model.knows_cost or plan.model.is_clip(visual):
        return None
    geometry = plan.geometry_of(visual)
    crop, kept = geometry.crop(visual.size), geometry.detail(visual.unscaled, visual.size, slots)
    size = geometry.effective(visual.size, slots)
    return {**size._asdict(), "crop": crop and crop._asdict(), "detail": round(kept, 2)}


def _view(plan: Plan, visual: Visual, size: Size, slots: int) -> Json:
    tokens = _tokens(plan, visual, size, slots)
    grid = plan.geometry_of(visual).grid(size, slots) if tokens and plan.model.knows_cost else None
    return {**size._asdict(), "grid": grid and {"columns": grid.width, "rows": grid.height}, "tokens": tokens}


def _tokens(plan: Plan, visual: Visual, size: Size, slots: int) -> int | None:
    """The cost of an image, of one slice, or of a whole video."""
    each = plan.geometry_of(visual).tokens(size, slots)
    return each and each * (plan.model.billed_frames(visual) if visual.is_video else 1)


def _budget(plan: Plan) -> Json:
    text, images, context = plan.text.tokens, plan.cost(plan.visuals), plan.limits.context
    bounds = [plan.max_tokens, context and max(0, context - text - images)]
    return {
        "text": text,
        "text_is_counted": plan.text.certainty is Certainty.COUNTED,
        "text_is_lower_bound": plan.text.certainty is Certainty.AT_LEAST,  # Counting stops once the context is full.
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
            tokens = _tokens(plan, visual, visual.size, slots)
            if visual.is_video:
                about = "about " if plan.model.is_clip(visual) else ""
                folds.append(f"⟦video of {visual.frame_count} frames {about}{tokens} tokens⟧")
            else:
                names = map(plan.model.profile.placeholder_for, range(number, number + visual.frame_count))
                folds += [f"⟦{name or 'image'} {tokens} tokens⟧" for name in names]
            number += plan.model.image_count(visual)
        # A video, too, takes one fold.
        parts = (
            replace(part, is_video=False, labels=(), urls=(InlineFile(None, b""),))
            if isinstance(part, Visual) and part.is_video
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
