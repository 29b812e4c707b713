"""How long a plan's text is: a cheap upper bound, and the prompt to count when the bound is not enough."""

import math

from pydantic_core import to_json

from proxy.core.conversation import (
    RENDERED_FIELDS,
    Json,
    Message,
    Opaque,
    Part,
    Text,
    UninspectedMedia,
    Visual,
    media_in,
    parts_of,
)
from proxy.models import template
from proxy.models.template import TemplateError
from proxy.sanitize.plan import Certainty, Plan, TextSize

_PER_MESSAGE = 32
_TOOL_PREAMBLE = 512
_BYTES_PER_TOKEN = 3
_AROUND_SOUND = 3  # A recording has a token at either end, and may have a line break after it.
# The stages take a few milliseconds for this many parts and messages. Each hop to a thread costs a quarter of one.
_MOST_SHORT_PARTS = 1000
_MOST_SHORT_PARTS_WITH_MEDIA = 200
_MOST_SHORT_IDS = 20_000
_CHARACTERS_PER_PART = 200  # This much text is as much work as one part.


def is_long(plan: Plan) -> bool:
    """Whether the stages would take long enough to hold up the event loop."""
    if plan.is_raw_prompt:
        return _listed_items(plan.fields.get("input") or plan.fields.get("prompt")) > _MOST_SHORT_IDS
    parts = sum(1 + len(message.parts) for message in plan.messages)
    characters = sum(len(part.text) for part in parts_of(plan.messages, Text)) + bytes_beside_text(plan)
    most = _MOST_SHORT_PARTS_WITH_MEDIA if plan.came_with_media else _MOST_SHORT_PARTS
    return parts + characters // _CHARACTERS_PER_PART > most


def _listed_items(prompt: object) -> int:
    """Counts the token ids or texts of a raw prompt, or of a batch of them."""
    return sum(len(item) if isinstance(item, list) else 1 for item in prompt) if isinstance(prompt, list) else 0


def upper_bound(plan: Plan) -> TextSize:
    """No token is shorter than a byte."""
    text = sum(len(part.text.encode()) + 1 for part in parts_of(plan.messages, Text))
    text += sum(len(label) + 1 for label in labels(plan))
    framing = _PER_MESSAGE * len(plan.messages) + plan.model.one_turn_tokens
    return TextSize(text + plan.most_beside_text + framing + sound_tokens(plan), Certainty.AT_MOST)


def sound_tokens(plan: Plan) -> int:
    """The cost of the recordings that were measured. They count with the text, since neither can shrink."""
    audio = plan.model.profile.audio
    if not (audio and plan.came_with_media):
        return 0
    lengths = filter(None, map(seconds_of, media_in(plan.messages)))
    return sum(math.ceil(seconds * audio.tokens_per_second) + _AROUND_SOUND for seconds in lengths)


def seconds_of(part: object) -> float:
    return part.seconds if isinstance(part, UninspectedMedia | Opaque) else 0


def labels(plan: Plan) -> list[str]:
    """The texts that the proxy writes before slices and pages. Those of a video's frames come later."""
    return [label for visual in plan.visuals for label in _texts(visual)]


def most_beside_text(plan: Plan) -> int:
    """The most tokens that tools and the like can take. Templates may indent them, and add instructions."""
    beside = bytes_beside_text(plan)
    return 2 * beside + _TOOL_PREAMBLE if beside else 0


def bytes_beside_text(plan: Plan) -> int:
    """Tools, their calls and whatever else a template may render, as JSON."""
    beside = [message.fields for message in plan.messages if message.fields]
    beside += [plan.fields[name] for name in RENDERED_FIELDS if plan.fields.get(name)]
    return len(to_json(beside)) if beside else 0


def prompt(plan: Plan) -> str:
    """The prompt without its images."""
    messages = [_flat(message) for message in plan.messages]
    is_continued = plan.features.prefill or bool(plan.fields.get("continue_final_message"))
    fields = plan.fields
    if plan.model.dialect.capabilities.unwraps_tools and fields.get("tools"):
        fields = fields | {"tools": [tool.get("function", tool) for tool in fields["tools"]]}
    for candidate in (plan.prompting.template, template.shipped("chatml.jinja", {})):
        try:
            return candidate.render(messages, fields, prefill=is_continued)
        except TemplateError:
            continue  # whether the messages are acceptable is for the engine to say
    return "\n".join(message["content"] for message in messages)


def estimate(text: str) -> int:
    return len(text.encode()) // _BYTES_PER_TOKEN


def _flat(message: Message) -> Json:
    text = "\n".join(text for part in message.parts for text in _texts(part))
    return {"role": message.role, "content": text, **message.fields}


def _texts(part: Part) -> tuple[str, ...]:
    if isinstance(part, Text):
        return (part.text,)
    return part.labels if isinstance(part, Visual) and not part.is_video else ()
