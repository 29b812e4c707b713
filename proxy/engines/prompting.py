"""How messages become a prompt on this engine, found by trying its template rather than by assuming."""

import asyncio
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Protocol

from proxy.core.conversation import Json
from proxy.models import template
from proxy.models.files import ModelFiles
from proxy.models.profile import Profile
from proxy.models.template import ChatTemplate, TemplateError

FIRST, SECOND = "Aardvark", template.PROBE_WORD  # No template holds these words.
ONE_TURN: list[Json] = [{"role": "user", "content": FIRST}]
_CALL = {"id": "a1b2c3d4e", "type": "function", "function": {"name": "look", "arguments": "{}"}}
TOOL_CALL: Json = {"role": "assistant", "content": "", "tool_calls": [_CALL]}
TOOL_RESULT: Json = {"role": "tool", "content": SECOND, "tool_call_id": _CALL["id"]}
IMAGE: Json = {"type": "image"}  # This is how an engine hands an image part to a template.
_NO_PARAMETERS = {"type": "object", "properties": {}}
_PROBE_TOOL = {"type": "function", "function": {"name": SECOND, "description": "Looks.", "parameters": _NO_PARAMETERS}}
_PROBE_CALL = TOOL_CALL | {"tool_calls": [_CALL | {"function": {"name": SECOND, "arguments": "{}"}}]}
# Some templates demand a result after a call, and others refuse the role of one.
_CALL_TRIALS = [[*ONE_TURN, _PROBE_CALL, after] for after in (TOOL_RESULT | {"content": FIRST}, *ONE_TURN)]
_TOKEN_AFTER = re.compile(rf"{SECOND}\s*(<[^<>\s]+>)")


class Render(Protocol):
    """Returns the prompt for these messages and request fields. Raises `TemplateError` if the template refuses them."""

    async def __call__(self, messages: list[Json], /, **fields: Any) -> str: ...


class Injection(Enum):
    """The ways in which the proxy can make an engine use another chat template."""

    FIELD = auto()  # The template goes in the request's `chat_template`.
    KWARGS = auto()  # The template goes in `chat_template_kwargs.chat_template`.
    RENDERED = auto()  # The proxy renders the prompt, and sends it as one message.


class PlaceholderMode(Enum):
    """When the proxy types the placeholders into the text, instead of sending parts in order."""

    NEVER = auto()
    INTERLEAVED = auto()  # This applies where text precedes an image, which the engine would move to the front.
    ALWAYS = auto()
    AS_CLIENT = auto()  # This applies where the client typed markers, since a part would gain a newline.


@dataclass(frozen=True)
class RoleRules:
    """What the template renders. It refuses or silently drops the rest."""

    system: bool = True
    system_beside_images: bool = True
    later_system: bool = True
    developer: bool = True
    tool: bool = True
    tool_beside_images: bool = True
    tools: bool = True  # It writes the request's tools, or else refuses them.
    calls: bool = True  # It writes the tool calls of earlier answers, or else refuses them.
    any_order: bool = True  # User and assistant need not alternate.
    needs_user: bool = False  # It refuses a conversation that has no user message.
    image_roles: frozenset[str] = frozenset({"user"})


@dataclass(frozen=True)
class VideoSupport:
    """The forms in which the engine takes a video for this model."""

    files: bool = False
    lists: bool = False  # It takes JPEG frames in one `data:video/jpeg` URL.
    list_rate: float = 1  # It assumes this many frames a second for a list.
    longest_list: int | None = None  # It drops the frames that come after these.


@dataclass(frozen=True)
class HintSupport:
    """The hints on resolution that the engine passes to this model's processor."""

    kwargs_place: tuple[str, ...] | None = None  # They stand under these keys of `mm_processor_kwargs`, if anywhere.
    beside_url: tuple[str, ...] = ()
    details: Mapping[str, Json] = field(default_factory=dict)  # These values of `detail` stand for other hints.


@dataclass(frozen=True)
class TemplateBehavior:
    """How one engine turns messages into a prompt for one model, and what the proxy must do about it."""

    template: ChatTemplate  # This is the template in force, or else the closest one that we have for counting tokens.
    injection: Injection | None = None
    typing: PlaceholderMode = PlaceholderMode.NEVER
    marker: str = ""
    adds_newline: bool = False  # The template writes a newline after each image.
    images_first: bool = False  # The model is better off if the engine moves images to the front, so that is let be.
    roles: RoleRules = RoleRules()
    video: VideoSupport = VideoSupport()
    hints: HintSupport = HintSupport()
    end_of_turn: str | None = None
    one_turn_tokens: int | None = None  # The engine counts this many tokens for ONE_TURN.
    cannot_chat: bool = False
    cannot_place_images: bool = False
    skipped: bool = False  # The operator's template could not be applied.
    advice: str | None = None  # It says what is wrong, and which launch flag fixes it.

    def with_template(self, body: Json) -> Json:
        """Returns the body with our template, if it is injected through a field of the request."""
        template = {"chat_template": self.template.source}
        if self.injection is Injection.FIELD:
            return body | template
        if self.injection is Injection.KWARGS:
            return body | {"chat_template_kwargs": {**(body.get("chat_template_kwargs") or {}), **template}}
        return body


@dataclass(frozen=True)
class Templates:
    """The templates that we hold for a model."""

    operator: ChatTemplate | None
    own: ChatTemplate | None  # This one comes from our copy of the model's files.
    shipped: ChatTemplate | None

    @classmethod
    def of(cls, files: ModelFiles, profile: Profile, operator: ChatTemplate | None) -> "Templates":
        tokens = files.named_tokens
        own = ChatTemplate(files.chat_template, "the model's", tokens) if files.chat_template else None
        return cls(operator, own, template.shipped(profile.turns.template, tokens) if profile.turns.template else None)

    @property
    def fallback(self) -> ChatTemplate:
        return self.own or self.shipped or template.shipped("chatml.jinja", {})


def locally(chat_template: ChatTemplate) -> Render:
    async def render(messages: list[Json], /, **fields: Any) -> str:
        return await asyncio.to_thread(chat_template.render, messages, fields)

    return render


async def attempt(render: Render, messages: list[Json], **fields: Any) -> str | None:
    try:
        return await render(messages, **fields)
    except TemplateError:
        return None


async def prompt_for(render: Render, *parts: str | Json) -> str:
    """Returns the prompt of one user message with these parts. It is empty if the template refuses the message."""
    return await attempt(render, user_turn(*parts)) or ""


def user_turn(*parts: str | Json) -> list[Json]:
    return [{"role": "user", "content": _content(parts)}]


def _content(parts: Iterable[str | Json]) -> list[Json]:
    """A string becomes a text part."""
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]


async def probe_roles(render: Render, image: Json | None = None) -> RoleRules:
    """`image` is an image part as `render` takes it. Without one, the template is taken never to see such a part."""

    def message(role: str, text: str = "Hello") -> Json:
        return {"role": role, "content": text}

    async def shows(*messages: Json) -> bool:
        return SECOND in (await attempt(render, list(messages)) or "")

    async def needs_user() -> bool:
        for trial in ([message("system")], [message("system"), message("assistant")], [message("assistant")]):
            if await attempt(render, trial) is not None:
                return False
        return True

    async def takes_system_beside(part: Json) -> bool:
        is_shown = await shows(message("system", SECOND), *user_turn(part, FIRST))
        return is_shown or not await shows(*user_turn(part, SECOND))  # It may be the image that is refused.

    if not await shows(message("user", SECOND)):
        return RoleRules()  # Nothing can be learned from a template that fails on anything.
    return RoleRules(
        system=await shows(message("system", SECOND), message("user")),
        system_beside_images=not image or await takes_system_beside(image),
        later_system=await shows(message("user"), message("assistant"), message("system", SECOND), message("user")),
        developer=await shows(message("developer", SECOND), message("user")),
        tool=await shows(message("user"), TOOL_CALL, TOOL_RESULT),
        tools=not await _leaves_out(render, ONE_TURN, tools=[_PROBE_TOOL]),
        calls=not await _leaves_out(render, *_CALL_TRIALS),
        any_order=await shows(message("user", SECOND), message("user")),
        needs_user=await needs_user(),
    )


async def _leaves_out(render: Render, *trials: list[Json], **fields: Any) -> bool:
    """Whether the template takes some of these conversations, and never writes the second word."""
    prompts = [await attempt(render, messages, **fields) for messages in trials]
    return any(prompts) and not any(SECOND in prompt for prompt in prompts if prompt)


async def in_other_roles(render: Render, *parts: str | Json) -> dict[str, str]:
    """Returns the prompt with these parts in each role but the user's. It is empty where the template refuses."""
    hello, content = {"role": "user", "content": "Hello"}, _content(parts)
    trials: dict[str, list[Json]] = {
        "system": [{"role": "system", "content": content}, hello],
        "assistant": [hello, {"role": "assistant", "content": content}, hello],
        "tool": [hello, TOOL_CALL, TOOL_RESULT | {"content": content}],
    }
    return {role: await attempt(render, trial) or "" for role, trial in trials.items()}


async def probe_end_of_turn(render: Render) -> str | None:
    """Finds the token that the template writes after an answer. The model was trained to end with it."""
    prompt = await attempt(render, [*ONE_TURN, {"role": "assistant", "content": SECOND}, *ONE_TURN])
    match = _TOKEN_AFTER.search(prompt or "")
    return match[1] if match else None


async def as_rendered(render: Render, assumed: TemplateBehavior) -> TemplateBehavior:
    """Probes the template of an engine that writes each image into its message's text, whatever the role."""
    roles = await probe_roles(render)
    shown = {"user": True, "assistant": True, "system": roles.system, "tool": roles.tool}
    roles = replace(roles, image_roles=frozenset(role for role, is_shown in shown.items() if is_shown))
    return replace(assumed, roles=roles, end_of_turn=await probe_end_of_turn(render))


async def as_files_say(templates: Templates, advice: str | None = None) -> TemplateBehavior:
    """Assumes that the engine uses the template in the model's files. This is for engines that cannot be probed."""
    if not templates.own:
        return TemplateBehavior(templates.fallback, skipped=bool(advice), advice=advice)
    render = locally(templates.own)
    roles, end = await probe_roles(render, IMAGE), await probe_end_of_turn(render)
    return TemplateBehavior(templates.own, roles=roles, end_of_turn=end, skipped=bool(advice), advice=advice)
