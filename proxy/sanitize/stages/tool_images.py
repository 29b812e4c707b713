"""Makes image parts of the base64 that tools return as text, where the model could not read it.

An image inside other text, such as a logo in a page's source, is left there unless the request cannot fit otherwise.
An agent may have to write that text back.
"""

import asyncio
import re
from dataclasses import replace
from typing import NamedTuple

from pydantic_core import from_json

from proxy.core.conversation import TOOL_ROLES, Message, Part, Standing, Text, Visual
from proxy.core.fixes import FixCode
from proxy.formats.chat import standings
from proxy.media import embedded
from proxy.media.embedded import EmbeddedImage
from proxy.sanitize.plan import Plan
from proxy.sanitize.resources import Resources
from proxy.sanitize.stages import counting

_LONG = 16_384  # This many characters of base64 take some ten thousand tokens.
_SHORTEST = 256  # characters
_LEAST_AREA = 224 * 224  # pixels; anything smaller may be an icon
_END_OF_STRING = re.compile(r'(?:\\[rn])*"')


class _Found(NamedTuple):
    """An image in the text of one part of one message."""

    message: int
    part: int
    image: EmbeddedImage
    stands_alone: bool  # It is the whole result, or a whole value in a result of JSON.

    @property
    def length(self) -> int:
        return self.image.end - self.image.start


async def extract(plan: Plan, resources: Resources) -> None:
    texts = {
        (index, place): part.text
        for index, message in enumerate(plan.messages)
        if message.role in TOOL_ROLES
        for place, part in enumerate(message.parts)
        if isinstance(part, Text) and embedded.may_hold_image(part.text)
    }
    if not texts:
        return
    found = await asyncio.to_thread(lambda: [each for key in texts for each in _find(plan, *key, texts[key])])
    meant = [each for each in found if _is_meant_to_be_seen(plan, each)]
    long = [each for each in found if each.length >= _LONG and not _is_meant_to_be_seen(plan, each)]
    long.sort(key=lambda each: -each.length)

    # A binary search finds how few of the longest must go.
    too_few, enough = -1, len(long)
    while enough - too_few > 1:
        count = (too_few + enough) // 2
        trial = replace(plan, fixes=[])
        _lift(trial, meant + long[:count])
        too_few, enough = (count, enough) if await counting.overflows(trial, resources.query) else (too_few, count)
    _lift(plan, meant + long[:enough])


def _find(plan: Plan, message: int, part: int, text: str) -> list[_Found]:
    images = list(embedded.find(text, _SHORTEST, plan.settings.max_image_megapixels))
    is_all = not any(map(str.strip, _around(text, images)))
    is_json = bool(images) and _is_json(text)

    def is_json_value(image: EmbeddedImage) -> bool:
        opens_string = text.endswith('"', 0, image.start) and not text.endswith('\\"', 0, image.start)
        return is_json and opens_string and bool(_END_OF_STRING.match(text, image.end))

    return [_Found(message, part, image, is_all or is_json_value(image)) for image in images]


def _is_json(text: str) -> bool:
    try:
        from_json(text)
    except ValueError:
        return False
    return True


def _is_meant_to_be_seen(plan: Plan, found: _Found) -> bool:
    can_see = not (plan.limits.is_text_only or plan.limits.images == 0 or plan.prompting.cannot_place_images)
    is_picture = found.length >= _LONG or (found.image.size.area >= _LEAST_AREA and not found.image.is_cut_off)
    return found.stands_alone and can_see and is_picture


def _lift(plan: Plan, chosen: list[_Found]) -> None:
    by_message: dict[int, dict[int, list[EmbeddedImage]]] = {}
    for each in sorted(chosen, key=lambda each: each.image.start):
        by_message.setdefault(each.message, {}).setdefault(each.part, []).append(each.image)
    places = standings([message.role for message in plan.messages])
    plan.messages = [
        _with_images(plan, message, by_message[index], places[index]) if index in by_message else message
        for index, message in enumerate(plan.messages)
    ]
    plan.came_with_media |= bool(chosen)


def _with_images(plan: Plan, message: Message, by_part: dict[int, list[EmbeddedImage]], standing: Standing) -> Message:
    """The images follow the text, in which "[image]" takes the place of each. So JSON stays valid."""
    parts: list[Part] = []
    visuals: list[Visual] = []
    for place, part in enumerate(message.parts):
        if not (isinstance(part, Text) and place in by_part):
            parts.append(part)
            continue
        between = _around(part.text, by_part[place])
        if any(map(str.strip, between)):
            parts.append(replace(part, text="[image]".join(between)))
        for image in by_part[place]:
            path = f"{message.path}.base64[{len(visuals)}]"
            visuals.append(Visual(path, (image.file,), standing=standing))
            plan.report(FixCode.IMAGE_EXTRACTED, path, f"{image.end - image.start:,} characters of base64")
    return replace(message, parts=(*parts, *visuals))


def _around(text: str, images: list[EmbeddedImage]) -> list[str]:
    starts, ends = [0, *(image.end for image in images)], [*(image.start for image in images), None]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]
