"""What vLLM's template does, seen through `/tokenize` and `/detokenize`. Nothing here reaches the engine's core."""

import io
import logging
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version
from PIL import Image

from proxy.core.conversation import Json, Size
from proxy.core.inline_files import InlineFile
from proxy.engines import failures, prompting
from proxy.engines.base import EngineQuery
from proxy.engines.prompting import FIRST, ONE_TURN, SECOND, Injection, PlaceholderMode, TemplateBehavior, Templates
from proxy.models.profile import Profile
from proxy.models.template import TOKEN, ChatTemplate, TemplateError, added_span

log = logging.getLogger(__name__)
_NO_TEMPLATE = re.compile("default chat template is no longer allowed|chat_template is not set")
_NO_PLACEHOLDER = re.compile(r"Failed to apply prompt replacement|Expected there to be \d+ prompt")
_SURPLUS = re.compile(r"Found more '.+' placeholders in input prompt")
_RUN = re.compile(rf"({TOKEN.pattern})\1+")
_STRING_TEMPLATE = "{{ messages[0].content }}"
_TOKEN_BETWEEN = re.compile(rf"{FIRST}\s*[<(\[].*{SECOND}", re.DOTALL)
_SMALL = Size(67, 61)
_UNTRUSTED = "--trust-request-chat-template"
_REMEDY = f"Start vLLM with {_UNTRUSTED}, so that the proxy can send one, or with its own --chat-template."


async def probe_template(
    query: EngineQuery, version: Version, profile: Profile, templates: Templates, assumed: TemplateBehavior
) -> TemplateBehavior:
    """Probes the engine's template. `assumed` comes from the model's files, and holds where probes show nothing."""
    assumed = replace(assumed, marker=profile.placeholder or "")
    if version < Version("0.6") and assumed.marker:
        # These versions flatten every message into one text.
        assumed = replace(assumed, typing=PlaceholderMode.INTERLEAVED)
    served = await _Probe(query, profile).findings(assumed)
    if version < Version("0.9"):  # Its /tokenize ignores tools, so only the model's files can tell.
        served = replace(served, roles=replace(served.roles, tools=assumed.roles.tools))
    is_unseen = served.one_turn_tokens is None and not served.cannot_chat
    if is_unseen and served.marker and version >= Version("0.6"):
        served = await _without_seeing_prompts(query, profile, templates.own, served)
    lacking = served.cannot_chat or served.cannot_place_images or served.typing is PlaceholderMode.ALWAYS
    override = templates.operator or (templates.shipped if lacking else None)

    if override and await _trusts_templates(query, version, override):
        render = prompting.locally(override)
        places_parts = not assumed.marker or (
            version >= Version("0.6") and _TOKEN_BETWEEN.search(await _with_image_between(override))
        )
        injected = TemplateBehavior(
            override,
            Injection.FIELD,
            PlaceholderMode.NEVER if places_parts else PlaceholderMode.ALWAYS,
            assumed.marker,
            roles=await prompting.probe_roles(render, prompting.IMAGE),
            end_of_turn=await prompting.probe_end_of_turn(render),
        )
        # In older versions, /tokenize would reject or ignore the template.
        if version < Version("0.7"):
            return injected
        seen = await _Probe(query, profile, override).findings(injected)
        return replace(seen, roles=replace(seen.roles, tools=injected.roles.tools))
    if templates.operator:
        return replace(served, skipped=True, advice=f"--chat-template is not applied until vLLM has {_UNTRUSTED}.")
    if lacking:
        problem = "has no chat template" if served.cannot_chat else "has a chat template that leaves out images"
        remedy = _REMEDY if override else "Start vLLM with --chat-template."
        return replace(served, advice=f"The engine {problem}. {remedy}")
    return served


async def find_placeholder(query: EngineQuery) -> str | None:
    """The placeholder that vLLM itself puts before a message's text, if typing it gives the very same prompt."""
    render = partial(_render, query, None)
    bare, full = await prompting.prompt_for(render, FIRST), await prompting.prompt_for(render, image_part(), FIRST)
    placeholder = added_span(bare, _RUN.sub(r"\1", full))
    if placeholder and await prompting.prompt_for(render, image_part(), f"{placeholder}\n{FIRST}") == full:
        return placeholder
    return None


async def takes_processor_kwargs(query: EngineQuery, version: Version) -> bool:
    """Whether a request may have `mm_processor_kwargs`. From 0.32, that needs --trust-request-mm-kwargs."""
    if version < Version("0.32"):
        return version >= Version("0.8")
    status, _ = await query("/tokenize", {"messages": ONE_TURN, "mm_processor_kwargs": {"max_pixels": 1 << 20}})
    return status == 200


async def _without_seeing_prompts(
    query: EngineQuery, profile: Profile, model_template: ChatTemplate | None, behavior: TemplateBehavior
) -> TemplateBehavior:
    """Finds where images go on a version such as 0.7.3, whose `/tokenize` fails on messages and so shows no prompt.

    It fails late, however. If vLLM writes the placeholders, it has refused a surplus of them by then.
    """

    async def refuses_a_surplus(**fields: str) -> bool:
        messages = prompting.user_turn(profile.placeholder_for(1) * 2, image_part())
        status, reply = await query("/tokenize", {"messages": messages, **fields})
        return bool(_SURPLUS.search(failures.from_body(status, reply, ()).message))

    if await refuses_a_surplus():
        return replace(behavior, typing=PlaceholderMode.INTERLEAVED)
    if model_template:
        prompt = await _with_image_between(model_template)
        if _has_placeholder(profile, prompt):
            return replace(behavior, adds_newline=_adds_newline(prompt))
    if await refuses_a_surplus(chat_template=_STRING_TEMPLATE):
        return behavior  # The engine would have told, so it was started with a template that places images.
    if model_template:
        return replace(behavior, typing=PlaceholderMode.INTERLEAVED)
    log.warning(
        "Neither the engine nor the model's files show where images go, so they may move before their text. "
        "Set --model-source."
    )
    return behavior


def _has_placeholder(profile: Profile, text: str) -> bool:
    """Whether the text has a placeholder, expanded or not."""
    placeholder = profile.placeholder_for(1)
    return placeholder in _RUN.sub(r"\1", text) or bool(profile.pad and profile.pad in text)


def _adds_newline(prompt: str) -> bool:
    """Whether the prompt of an image between the two words has a newline after the image."""
    return f"\n{SECOND}" in prompt and f"{FIRST}\n{SECOND}" not in prompt


async def _trusts_templates(query: EngineQuery, version: Version, template: ChatTemplate) -> bool:
    if version < Version("0.11"):
        return True
    body: Json = {"messages": ONE_TURN, "chat_template": template.source}
    if version in SpecifierSet("<0.11.2"):  # In these versions, only the chat route checks the flag.
        _, reply = await query("/v1/chat/completions", body | {"max_tokens": 1})
    else:
        _, reply = await query("/tokenize", body)
    return _UNTRUSTED not in str(reply)


async def _with_image_between(template: ChatTemplate) -> str:
    return await prompting.prompt_for(prompting.locally(template), FIRST, prompting.IMAGE, SECOND)


@dataclass(frozen=True)
class _Probe:
    query: EngineQuery
    profile: Profile
    template: ChatTemplate | None = None

    async def findings(self, assumed: TemplateBehavior) -> TemplateBehavior:
        try:
            tokens = await _tokens(self.query, self.template, ONE_TURN)
        except TemplateError as error:
            return replace(assumed, cannot_chat=bool(_NO_TEMPLATE.search(str(error))))
        if FIRST not in (await prompting.attempt(self._render, ONE_TURN) or ""):
            return assumed  # Something in between does not pass /detokenize on.
        behavior = replace(
            assumed,
            one_turn_tokens=len(tokens),
            end_of_turn=await prompting.probe_end_of_turn(self._render),
            roles=await prompting.probe_roles(self._render, image_part()),
        )
        return await self._with_images(behavior) if self.profile.placeholder else behavior

    async def _with_images(self, behavior: TemplateBehavior) -> TemplateBehavior:
        image = image_part()
        try:
            as_parts = await self._render(prompting.user_turn(FIRST, image, SECOND))
        except TemplateError as error:
            if not _NO_PLACEHOLDER.search(str(error)):
                return behavior
            as_parts = FIRST + SECOND
        if self._places(as_parts) == [False, True, False]:
            behavior = replace(behavior, typing=PlaceholderMode.NEVER, adds_newline=_adds_newline(as_parts))
        else:
            bare = await prompting.attempt(self._render, [{"role": "user", "content": FIRST + SECOND}]) or ""
            dropped = "".join(as_parts.split()) in ("".join(bare.split()), FIRST + SECOND)
            typed = await prompting.prompt_for(self._render, FIRST + self.profile.placeholder_for(1) + SECOND, image)
            if self._places(typed) != [False, True, False]:
                return replace(behavior, typing=PlaceholderMode.NEVER, cannot_place_images=dropped)
            behavior = replace(behavior, typing=PlaceholderMode.ALWAYS if dropped else PlaceholderMode.INTERLEAVED)
        return replace(behavior, roles=replace(behavior.roles, image_roles=await self._image_roles(behavior, image)))

    async def _image_roles(self, behavior: TemplateBehavior, image: Json) -> frozenset[str]:
        if behavior.typing is PlaceholderMode.ALWAYS:
            prompts = await prompting.in_other_roles(self._render, FIRST + self.profile.placeholder_for(1), image)
        else:
            prompts = await prompting.in_other_roles(self._render, image, FIRST)
        return frozenset({"user"} | {role for role, prompt in prompts.items() if any(self._places(prompt))})

    def _places(self, prompt: str) -> list[bool]:
        """Whether there is a placeholder before, between and after the two words."""
        return [_has_placeholder(self.profile, piece) for piece in re.split(f"{FIRST}|{SECOND}", prompt)]

    async def _render(self, messages: list[Json], /, **fields: Any) -> str:
        return await _render(self.query, self.template, messages, **fields)


async def _tokens(query: EngineQuery, template: ChatTemplate | None, messages: list[Json], **fields: Any) -> list[int]:
    extra = {"chat_template": template.source} if template else {}
    status, reply = await query("/tokenize", {"messages": messages, **fields, **extra})
    if status != 200 or not isinstance(reply, dict) or "tokens" not in reply:
        raise TemplateError(failures.from_body(status, reply, ()).message)
    return list(reply["tokens"])


async def _render(query: EngineQuery, template: ChatTemplate | None, messages: list[Json], /, **fields: Any) -> str:
    _, reply = await query("/detokenize", {"tokens": await _tokens(query, template, messages, **fields)})
    return str(reply.get("prompt", "")) if isinstance(reply, dict) else ""


def image_part() -> Json:
    """Returns an image that no client is likely to send, so that a probe cannot mislead the engine's image cache."""
    out = io.BytesIO()
    Image.new("RGB", _SMALL, (23, 171, 94)).save(out, "JPEG")
    return {"type": "image_url", "image_url": {"url": str(InlineFile("image/jpeg", out.getvalue()))}}
