"""Makes image parts of the base64 that tools return as text, where one screenshot would fill the context."""

import asyncio
from dataclasses import replace

from proxy.core.conversation import TOOL_ROLES, Message, Part, Standing, Text, Visual, parts_of
from proxy.core.fixes import FixCode
from proxy.formats.chat import standings
from proxy.media import embedded
from proxy.media.embedded import EmbeddedImage
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources

_LONG = 16_384  # No model reads or copies this many characters of base64.
_SHORTEST = 256  # characters
_LEAST_AREA = 224 * 224  # pixels; anything smaller may be an icon


async def extract(plan: Plan, resources: Resources) -> None:
    results = [index for index, message in enumerate(plan.messages) if _may_hold_image(message)]

    def extract_all() -> None:
        places = standings([message.role for message in plan.messages])
        for index in results:
            plan.messages[index] = _with_images(plan, plan.messages[index], places[index])

    if results:
        await asyncio.to_thread(extract_all)


def _may_hold_image(message: Message) -> bool:
    return message.role in TOOL_ROLES and any(embedded.may_hold_image(part.text) for part in parts_of([message], Text))


def _with_images(plan: Plan, message: Message, standing: Standing) -> Message:
    """The images follow the text, in which "[image]" takes the place of each. So JSON stays valid."""
    parts: list[Part] = []
    images: list[Visual] = []
    for part in message.parts:
        found = _images_in(plan, part.text) if isinstance(part, Text) else []
        if not (found and isinstance(part, Text)):
            parts.append(part)
            continue
        starts, ends = [0, *(image.end for image in found)], [*(image.start for image in found), None]
        between = [part.text[start:end] for start, end in zip(starts, ends, strict=True)]
        if any(map(str.strip, between)):
            parts.append(replace(part, text="[image]".join(between)))
        for image in found:
            path = f"{message.path}.base64[{len(images)}]"
            images.append(Visual(path, (image.file,), standing=standing))
            plan.report(FixCode.IMAGE_EXTRACTED, path, f"{image.end - image.start:,} characters of base64")
    plan.came_with_media |= bool(images)
    return replace(message, parts=(*parts, *images)) if images else message


def _images_in(plan: Plan, text: str) -> list[EmbeddedImage]:
    """A short image counts only as the tool's whole result or in its JSON. In source code it may have to be edited."""
    can_see = not (plan.limits.is_text_only or plan.limits.images == 0 or plan.prompting.cannot_place_images)
    trimmed = text.strip()
    is_json = trimmed[:1] + trimmed[-1:] in ("{}", "[]", '""')

    def is_meant_to_be_seen(image: EmbeddedImage) -> bool:
        length = image.end - image.start
        if length >= _LONG:
            return True
        is_data = is_json or length >= len(trimmed)
        return is_data and can_see and image.size.area >= _LEAST_AREA and not image.is_cut_off

    return list(filter(is_meant_to_be_seen, embedded.find(text, _SHORTEST, plan.settings.max_image_megapixels)))
