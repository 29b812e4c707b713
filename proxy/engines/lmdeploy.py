"""LMDeploy, from 0.10. It ignores what it does not support, so success can never be read from a reply."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from packaging.version import Version

from proxy.core.conversation import Json, Message, Opaque, Part, Text, Visual
from proxy.core.errors import ErrorCode, ProxyError
from proxy.core.fixes import Fix, FixCode
from proxy.core.json_values import dig
from proxy.engines import prompting, video_probe, wire
from proxy.engines.base import Dialect, EngineQuery, silent_overflow, tokens_from
from proxy.engines.capabilities import (
    CACHE_FIELD,
    EXTENDED_SAMPLING,
    WEB_FORMATS,
    Capabilities,
    LaunchFlags,
    Prefill,
    ToolArguments,
)
from proxy.engines.failures import LIMIT, USED, EngineError, Limit
from proxy.engines.prompting import FIRST, HintSupport, Injection, PlaceholderMode, TemplateBehavior, Templates
from proxy.models.profile import Profile
from proxy.models.template import TemplateError

_MARKER = "<IMAGE_TOKEN>"
# LMDeploy does not tell its version. These are the ranges that the chat route's fields tell apart.
_RANGES = {"0.10": "0.10 to 0.11.0", "0.11.1": "0.11.1 to 0.12.2", "0.12.3": "0.12.3 to 0.13", "0.14": "0.14 to 0.17"}
_FIRST_WITH = (("input_ids", "0.14"), ("media_io_kwargs", "0.12.3"), ("chat_template_kwargs", "0.11.1"))


@dataclass(frozen=True)
class LMDeploy(Dialect):
    """LMDeploy's api_server. Its version is told from the fields of its chat route.

    Its own option against repetition is not used. That counts repeats that are not consecutive, so it would cut tables.
    """

    name = "lmdeploy"
    title = "LMDeploy"
    assumed_version = Version("0.10")  # Its form of request works on every later version.

    @cached_property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            accepts_stop=True,
            matches_stop_text=False,
            max_stops=None,
            markers=(_MARKER,),
            reads_detail=True,
            takes_sides_under_a_cell=not self.is_before("0.18"),
            sampling_fields=EXTENDED_SAMPLING,
            takes_template_kwargs=not self.is_before("0.11.1"),
            image_formats=WEB_FORMATS,
            takes_max_tokens_below_one=False,
            prefill=Prefill.AUTOMATIC,
            tool_arguments=ToolArguments.UNKNOWN if self.is_before("0.18") else ToolArguments.JSON,
            unwraps_tools=True,
            refused_fields={
                "input_ids": "raw token ids cannot be checked. Send messages",
                "image_data": "send images as image_url parts of a message",
                **dict.fromkeys(("migration_request", "with_cache", "preserve_cache"), CACHE_FIELD),
            },
            lists_adapters=False,
            serves_adapters=True,
            refuses_unlisted_names=True,
            media_errors=(r"Request preprocessing failed\.\Z", r"LMDeploy failed: in prompt processing error"),
            limit_errors=(
                (Limit.CONTEXT, rf"Input length \({USED}\) must be smaller than the model context length \({LIMIT}\)"),
            ),
            flags=LaunchFlags(hermes_parser="--tool-call-parser qwen2d5"),
        )

    @property
    def version_label(self) -> str:
        return _RANGES.get(str(self.version), f"{self.version} or later")

    def takes_response(self, messages: Sequence[Message], native: Mapping[str, Any]) -> bool:
        """LMDeploy's Responses route knows only text and plain functions."""
        is_text = all(isinstance(part, Text) for message in messages for part in message.parts)
        has_reasoning = any("reasoning" in message.fields for message in messages)
        has_namespace = any(tool.get("type") == "namespace" for tool in native.get("tools") or ())
        return not self.is_before("0.18") and is_text and not (has_reasoning or has_namespace)

    @classmethod
    async def find_version(cls, query: EngineQuery) -> Version | None:
        _, schema = await query("/openapi.json")
        fields = dig(schema, "components", "schemas", "ChatCompletionRequest", "properties")
        if not fields:
            return None
        if "input_ids" in fields and "do_preprocess" not in fields:
            return Version("0.18")
        return Version(next((version for field, version in _FIRST_WITH if field in fields), "0.10"))

    async def encode(self, query: EngineQuery, text: str, templated: bool = False) -> list[int] | None:
        body = {"input": text, "add_bos": templated, "do_preprocess": templated}
        return await tokens_from(query, "/v1/encode", body, "input_ids")

    async def probe_template(self, query: EngineQuery, profile: Profile, templates: Templates) -> TemplateBehavior:
        bare, one_turn = await self.encode(query, FIRST), await self.encode(query, FIRST, templated=True)
        # Without a template, LMDeploy joins the messages and adds at most a BOS.
        has_none = bool(bare and one_turn and len(one_turn) <= len(bare) + 1)
        override = templates.operator
        if not override and has_none:
            override = templates.own or templates.shipped
        injection = self._injection(profile, has_none) if override else None

        if override and injection:
            behavior = replace(await prompting.as_files_say(replace(templates, own=override)), injection=injection)
        elif override:
            behavior = await prompting.as_files_say(
                templates,
                "LMDeploy takes no template in a request for this model. Give it one with its own --chat-template.",
            )
        else:
            advice = "The engine has no chat template and the proxy has none for it. Set --chat-template."
            behavior = await prompting.as_files_say(templates)
            behavior = replace(behavior, one_turn_tokens=len(one_turn or ()), advice=advice if has_none else None)

        if self.is_before("0.11.1") and not injection:  # For many models it has a template of its own, with tools.
            behavior = replace(behavior, roles=replace(behavior.roles, tools=True, calls=True))

        by_template = profile.lmdeploy == "template"
        keeps_order = by_template or (profile.lmdeploy == "ordered" and not self.is_before("0.11.1"))
        if profile.is_generic and self.is_before("0.11.1"):
            keeps_order = False
        typing = PlaceholderMode.AS_CLIENT if profile.lmdeploy_newline else PlaceholderMode.NEVER
        behavior = replace(
            behavior,
            typing=typing if keeps_order and injection is not Injection.RENDERED else PlaceholderMode.ALWAYS,
            marker={"template": profile.placeholder or "", "prepended": ""}.get(profile.lmdeploy, _MARKER),
            roles=replace(behavior.roles, tool_beside_images=not self.is_before("0.12.3"), developer=False),
            hints=self._hints(profile),
        )
        if self.is_before("0.12.3"):
            return behavior
        return replace(behavior, video=await video_probe.on_lmdeploy(query, profile, behavior))

    def _hints(self, profile: Profile) -> HintSupport:
        if profile.lmdeploy_hints == "url":
            tiles = {"low": 6, "medium": 12, "high": 24}
            details = {detail: {"max_dynamic_patch": most} for detail, most in tiles.items()}
            return HintSupport(beside_url=("max_dynamic_patch", "min_pixels", "max_pixels"), details=details)
        reads_kwargs = profile.lmdeploy_hints == "kwargs" and not self.is_before("0.18")
        return HintSupport(kwargs_place=("image",) if reads_kwargs else None)

    def _injection(self, profile: Profile, has_none: bool) -> Injection | None:
        if profile.lmdeploy == "prepended":  # Its images would stand before the whole of a rendered prompt.
            return Injection.KWARGS if not self.is_before("0.18") and not has_none else None
        if has_none or self.is_before("0.18"):  # Until then, do_preprocess turns the engine's template off.
            return Injection.RENDERED
        return None if profile.lmdeploy == "first_text" else Injection.KWARGS

    def for_messages_route(self, messages: Sequence[Message], fixes: list[Fix]) -> list[Message]:
        """LMDeploy leaves out references to tools, on which its chat route can fail, and turns that are empty."""
        kept = []
        for message in messages:
            parts = [part for part in message.parts if not (message.role == "tool" and isinstance(part, Opaque))]
            if len(parts) < len(message.parts):
                fixes.append(Fix(FixCode.FIELD_DROPPED, message.path, "LMDeploy takes no tool_reference"))
                kept.append(message.with_parts(parts or [Text("")]))
            elif message.parts or message.fields:
                kept.append(message)
        return kept or list(messages)

    def write(
        self, messages: Sequence[Message], fields: Mapping[str, Any], behavior: TemplateBehavior, fixes: list[Fix]
    ) -> Json:
        if behavior.injection is Injection.RENDERED:
            return self._rendered(messages, fields, behavior)
        # With an image in the request, content that is null or absent fails in the engine or in the template.
        if any(message.visuals for message in messages):
            messages = [m if m.parts else replace(m, form="list") for m in messages]
        if behavior.typing is PlaceholderMode.ALWAYS and all(map(_opens_with_its_image, messages)):
            # The engine then writes the placeholders, with its own spacing.
            behavior = replace(behavior, typing=PlaceholderMode.NEVER)
        if behavior.typing is PlaceholderMode.AS_CLIENT and any(map(wire.has_typed_marker, messages)):
            messages = [message.with_parts(_with_markers(message.parts)) for message in messages]
        return super().write(messages, fields, behavior, fixes)

    def _needs_one_text(self, message: Message, behavior: TemplateBehavior) -> bool:
        if not isinstance(wire.write(message).get("content"), list):
            return False
        return message.role != "user" or behavior.typing is PlaceholderMode.ALWAYS or not message.parts

    def _rendered(self, messages: Sequence[Message], fields: Mapping[str, Any], behavior: TemplateBehavior) -> Json:
        markers = wire.numbered(behavior.marker)
        flat = [{"role": m.role, "content": wire.joined(m.parts, markers), **m.fields} for m in messages]
        try:
            prompt = behavior.template.render(flat, fields, prefill=messages[-1].role == "assistant")
        except TemplateError as error:
            raise ProxyError(
                ErrorCode.INVALID_REQUEST, f"The chat template refuses these messages: {error}", "messages"
            ) from None
        media = [part for message in messages for part in wire.unlabelled(message) if not isinstance(part, Text)]
        single_message = Message("messages", "user", (Text(prompt), *media), "string")
        body = {**fields, "messages": [wire.write(single_message)]}
        return body | {"do_preprocess": False} if self.is_before("0.18") else body

    def error_from(self, status: int, body: Any) -> EngineError:
        error = super().error_from(status, body)
        return silent_overflow() if error.message == "The request exceeds the model context length." else error

    def failure_in(self, reply: Json, *, unlimited_opening: bool = False) -> EngineError | None:
        for choice in reply.get("choices") or ():
            finish = choice.get("finish_reason")
            text = (choice.get("message") or choice.get("delta") or {}).get("content") or ""
            if finish == "error" and "INPUT_LENGTH_ERROR" in text:
                return silent_overflow()
            if finish == "error":
                return self.error_from(400 if "prompt processing" in text else 500, f"LMDeploy failed: {text}")
            if finish == "abort":
                return self.error_from(500, "LMDeploy aborted the request.")
            if finish == "length" and unlimited_opening and not text:
                return silent_overflow()
        return super().failure_in(reply)


def _with_markers(parts: Iterable[Part]) -> Iterator[Part]:
    """One typed marker stops LMDeploy from writing any, so the other images get what it would have written."""
    for part in parts:
        if isinstance(part, Visual):
            marker = _MARKER if part.was_typed else f"{_MARKER}\n"
            yield Text("".join(label + marker for label in part.labels) or marker * len(part.urls))
        yield replace(part, is_video=False, labels=()) if isinstance(part, Visual) and part.labels else part


def _opens_with_its_image(message: Message) -> bool:
    """Returns whether the message is safe for versions that keep only the first text part, and put images before it."""
    match message.parts:
        case [Visual() as visual, Text()]:
            return len(visual.urls) == 1 and not visual.was_typed
        case [Text()] | []:
            return True
    return False
