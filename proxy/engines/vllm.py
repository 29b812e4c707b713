"""vLLM, from 0.5.4."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from packaging.version import Version

from proxy.core.conversation import Features, Json, Message
from proxy.core.fixes import Fix, FixCode
from proxy.engines import features, prompting, video_probe, vllm_errors, vllm_probe, vllm_strict
from proxy.engines.base import Dialect, EngineQuery, tokens_from, version_in
from proxy.engines.capabilities import (
    CACHE_FIELD,
    EXTENDED_SAMPLING,
    WEB_FORMATS,
    Capabilities,
    LaunchFlags,
    Prefill,
    ToolArguments,
)
from proxy.engines.prompting import HintSupport, TemplateBehavior, Templates
from proxy.models.profile import Profile


@dataclass(frozen=True)
class Vllm(Dialect):
    """vLLM's OpenAI-compatible server, whose template can be tried through /tokenize."""

    name = "vllm"
    title = "vLLM"
    assumed_version = Version("0.35.0")

    @cached_property
    def capabilities(self) -> Capabilities:
        parses_arguments = self.is_before("0.12") and not self.is_before("0.6")
        return Capabilities(
            accepts_stop=True,
            takes_stop_ids=True,
            max_stops=None if self.is_before("0.25") else 4,
            matched_stop_field="stop_reason",
            max_images=1 if self.is_before("0.6") else None,
            sampling_fields=EXTENDED_SAMPLING,
            image_formats=WEB_FORMATS,
            takes_max_tokens_below_one=False,
            prefill=Prefill.BY_FIELD,
            refused_fields={
                "prompt_embeds": "embeddings cannot be checked. Send text",
                **dict.fromkeys(("kv_transfer_params", "ec_transfer_params"), CACHE_FIELD),
            },
            tool_arguments=ToolArguments.JSON if parses_arguments else ToolArguments.UNKNOWN,
            follows_edit_lists=not self.is_before("0.35"),
            takes_sides_under_a_cell=not self.is_before("0.35"),
            streams_usage=True,
            serves_adapters=True,
            counts_prompts=not self.is_before("0.35"),
            survives_overflow=not self.is_before("0.11"),  # Until then, some models run on the V0 engine.
            limit_errors=vllm_errors.LIMIT_ERRORS,
            busy_errors=(
                "The engine is currently busy",
                "The engine has reached its prefill token backlog",
                "The engine has faulted",
            ),
            # Old releases do not catch the error for a kind of media that the model lacks.
            media_errors=(r"Internal Server Error\Z",) if self.is_before("0.9") else (),
            flags=LaunchFlags(
                image_limit="vLLM's --limit-mm-per-prompt",
                image_limit_value="image=%d" if self.is_before("0.9") else """'{"image": %d}'""",
                chat_template="--chat-template",
                hermes_parser="--enable-auto-tool-choice --tool-call-parser hermes",
                generation_config="--generation-config",
            ),
        )

    def takes_response(self, messages: Sequence[Message], native: Mapping[str, Any]) -> bool:
        return not self.is_before("0.35")

    def translate(self, fields: Json, wanted: Features, behavior: TemplateBehavior, fixes: list[Fix]) -> Json:
        if wanted.thinking_budget:
            fields = fields | {"thinking_token_budget": wanted.thinking_budget}
        # With Mistral's tokenizer, vLLM refuses any chat_template_kwargs, so they go only where they are read.
        source = behavior.template.source
        if wanted.thinking is not None and "enable_thinking" in source:
            fields = features.with_thinking_switch(fields, wanted.thinking, fixes)
            wanted = replace(wanted, thinking=None)
        if not self.is_before("0.35"):  # These are the fields that its own Messages route sets.
            if wanted.thinking is False:
                always_reasons = "reasoning_effort" in source and not re.search("['\"]none['\"]", source)
                fields = fields | {"reasoning_effort": "low" if always_reasons else "none"}
            elif wanted.effort:
                fields = {"reasoning_effort": wanted.effort} | fields
            wanted = replace(wanted, thinking=None, effort=None)
        return super().translate(fields, wanted, behavior, fixes)

    def repetition_option(self, characters: int) -> Json:
        if self.is_before("0.17"):
            return {}
        # One count serves for all lengths of unit. Every shorter unit has a multiple between these two, and so it
        # takes about as many tokens of any unit, each at least a character.
        # The scheduler tries each length after every token of a long reply, so the range cannot be much wider.
        unit = min(256, characters // 15)
        pattern = {
            "min_pattern_size": unit,
            "max_pattern_size": 2 * unit - 1,
            "min_count": math.ceil(characters / unit),
        }
        return {"repetition_detection": pattern}

    @classmethod
    async def find_version(cls, query: EngineQuery) -> Version | None:
        version = version_in((await query("/version"))[1])
        # A build from a shallow clone calls itself 0.1.dev.
        return version if version and version >= Version("0.5") else None

    async def encode(self, query: EngineQuery, text: str) -> list[int] | None:
        return await tokens_from(query, "/tokenize", {"prompt": text, "add_special_tokens": False}, "tokens")

    async def find_placeholder(self, query: EngineQuery) -> str | None:
        return await vllm_probe.find_placeholder(query)

    async def count_prompt(self, query: EngineQuery, body: Json, behavior: TemplateBehavior) -> int | None:
        # A tokenizer that failed on messages at discovery would fail again, and drop the connection as it does.
        tokens = await tokens_from(query, "/tokenize", body, "tokens") if behavior.one_turn_tokens else None
        return len(tokens) if tokens else None

    async def probe_template(self, query: EngineQuery, profile: Profile, templates: Templates) -> TemplateBehavior:
        assumed = await prompting.as_files_say(templates)
        behavior = await vllm_probe.probe_template(query, self.version, profile, templates, assumed)
        if await vllm_probe.takes_processor_kwargs(query, self.version):
            behavior = replace(behavior, hints=HintSupport(kwargs_place=()))
        if self.is_before("0.6.4"):
            return behavior
        video = await video_probe.on_vllm(query, profile, behavior, is_old=self.is_before("0.11"))
        return replace(behavior, video=video)

    def write(
        self, messages: Sequence[Message], fields: Mapping[str, Any], behavior: TemplateBehavior, fixes: list[Fix]
    ) -> Json:
        body = super().write(messages, fields, behavior, fixes)
        if self.is_before("0.6.4") and "max_completion_tokens" in body:
            body["max_tokens"] = body.pop("max_completion_tokens") or body.get("max_tokens")
            fixes.append(Fix(FixCode.FIELD_RENAMED, "max_completion_tokens", "this release knows only max_tokens"))
        return vllm_strict.accepted(body, fixes) if self.is_before("0.5.5") else body
