"""vLLM, from 0.5.4."""

import asyncio
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from proxy.core.conversation import Features, Json, Message, Size
from proxy.core.fixes import Fix, FixCode
from proxy.engines import video_probe, vllm_errors, vllm_probe, vllm_strict
from proxy.engines.base import Dialect, EngineQuery, version_in, with_continuation, with_thinking_switch
from proxy.engines.failures import EngineError
from proxy.engines.prompting import TemplateBehavior, Templates, VideoSupport
from proxy.models.profile import Profile


@dataclass(frozen=True)
class Vllm(Dialect):
    name = "vllm"
    title = "vLLM"
    assumed_version = Version("0.35.0")
    accepts_stop = True
    takes_stop_ids = True
    streams_usage = True
    image_limit_flag = "vLLM's --limit-mm-per-prompt"
    limit_errors = vllm_errors.LIMIT_ERRORS

    @property
    def max_stops(self) -> int | None:
        return None if self.is_before("0.25") else 4

    @property
    def max_images(self) -> int | None:
        return 1 if self.is_before("0.6") else None

    def takes_response(self, messages: Sequence[Message], native: Mapping[str, Any]) -> bool:
        return self.is_at_least("0.35")

    @property
    def counts_prompts(self) -> bool:
        return self.is_at_least("0.35")

    def _with_thinking(self, fields: Json, features: Features, behavior: TemplateBehavior, fixes: list[Fix]) -> Json:
        if features.thinking_budget:
            fields = fields | {"thinking_token_budget": features.thinking_budget}
        # With Mistral's tokenizer, vLLM refuses any chat_template_kwargs, so they go only where they are read.
        source = behavior.template.source
        if "enable_thinking" in source:
            return with_thinking_switch(fields, bool(features.thinking), fixes)
        if self.is_before("0.35"):
            return super()._with_thinking(fields, features, behavior, fixes)
        if features.thinking:
            return fields
        always_reasons = "reasoning_effort" in source and not re.search("['\"]none['\"]", source)
        return fields | {"reasoning_effort": "low" if always_reasons else "none"}  # as its own Messages route does

    def _with_effort(self, fields: Json, effort: str, fixes: list[Fix]) -> Json:
        if self.is_before("0.35"):
            return super()._with_effort(fields, effort, fixes)
        return {"reasoning_effort": effort} | fields

    def _with_prefill(self, fields: Json, fixes: list[Fix]) -> Json:
        return with_continuation(fields, fixes)

    def repetition_option(self, characters: int) -> Json:
        if self.is_before("0.17"):
            return {}
        # One count serves for all lengths of unit. Every shorter unit has a multiple between these two, and so it
        # takes about as many tokens of any unit, each at least a character.
        unit = min(64, characters // 40)
        pattern = {
            "min_pattern_size": unit,
            "max_pattern_size": 2 * unit - 1,
            "min_count": math.ceil(characters / unit),
        }
        return {"repetition_detection": pattern}

    @classmethod
    async def find_version(cls, query: EngineQuery) -> Version | None:
        version = version_in((await query("/version"))[1])
        return (
            version if version and version >= Version("0.5") else None
        )  # a build from a shallow clone calls itself 0.1.dev

    async def encode(self, query: EngineQuery, text: str) -> list[int] | None:
        return await self._tokens(query, "/tokenize", {"prompt": text, "add_special_tokens": False}, "tokens")

    async def image_tokens(self, query: EngineQuery, size: Size) -> int | None:
        text = {"type": "text", "text": "Hello"}
        image = {"type": "image_url", "image_url": {"url": await asyncio.to_thread(vllm_probe.jpeg_url, size)}}
        bare, full = [
            await self._tokens(query, "/tokenize", {"messages": [{"role": "user", "content": parts}]}, "tokens")
            for parts in ([text], [image, text])
        ]
        return len(full) - len(bare) + 1 if bare and full else None  # the image may have taken a space's place

    async def probe_template(self, query: EngineQuery, profile: Profile, templates: Templates) -> TemplateBehavior:
        assumed = await self._as_files_say(templates)
        return await vllm_probe.probe_template(query, self.version, profile, templates, assumed)

    async def probe_video(self, query: EngineQuery, profile: Profile, behavior: TemplateBehavior) -> VideoSupport:
        if self.is_before("0.6.4"):
            return VideoSupport()
        return await video_probe.on_vllm(query, profile, behavior, is_old=self.is_before("0.11"))

    def asks_to_resend(self, error: EngineError) -> bool:
        # After refusing a request, the front end wrongly believes that the core has cached its images. The next
        # request with one of them fails like this, before generating, and that puts the cache right.
        return error.status >= 500 and error.message == "Internal server error"

    def write(
        self, messages: Sequence[Message], fields: Mapping[str, Any], behavior: TemplateBehavior, fixes: list[Fix]
    ) -> Json:
        body = super().write(messages, fields, behavior, fixes)
        if self.is_before("0.6.4") and "max_completion_tokens" in body:
            body["max_tokens"] = body.pop("max_completion_tokens") or body.get("max_tokens")
            fixes.append(Fix(FixCode.FIELD_RENAMED, "max_completion_tokens", "this release knows only max_tokens"))
        return vllm_strict.accepted(body, fixes) if self.is_before("0.5.5") else body
