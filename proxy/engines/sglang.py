"""SGLang, as the source of 1.0.1 reads. It has not been run."""

from dataclasses import dataclass, replace

from packaging.version import Version

from proxy.core.conversation import Features, Json
from proxy.core.fixes import Fix
from proxy.engines.base import Dialect, EngineQuery, version_in, with_continuation, with_thinking_switch
from proxy.engines.failures import LIMIT, USED, Limit
from proxy.engines.prompting import ONE_TURN, Injection, TemplateBehavior, Templates
from proxy.models.profile import Profile

_TRUST = "--trust-request-chat-template"
_LIMIT_SENTENCE = rf"This model's maximum context length is {LIMIT} tokens"
_TOO_LONG = rf"Input length \({USED} tokens\) exceeds the maximum allowed length"
_EXPANDED = r"Multimodal prompt is too long after expanding multimodal tokens\. "
_CONTEXT_ERRORS = (
    rf"(?:{_EXPANDED})?{_TOO_LONG} \(\d+ tokens\)\. {_LIMIT_SENTENCE}",
    rf"Requested token count exceeds the model's maximum context length\. {_LIMIT_SENTENCE}",
    rf"max_completion_tokens is too large: \d+\.This model supports at most {LIMIT} completion tokens\.",
    # These are the wordings of 0.5.5.
    rf"{_TOO_LONG} \({LIMIT} tokens\)\. Use a shorter input",
    rf"{_EXPANDED}After expanding [\w.()]+=\d+ => {USED} >= {LIMIT}\.",
    rf"The input \({USED} tokens\) is longer than the model's context length \({LIMIT} tokens\)\.",
    rf"Requested token count exceeds the model's maximum context length of {LIMIT} tokens\.",
)


@dataclass(frozen=True)
class SgLang(Dialect):
    name = "sglang"
    title = "SGLang"
    assumed_version = Version("1.0.1")
    accepts_stop = True
    takes_stop_ids = True
    health_route = "/ready"  # /health can generate a token
    image_limit_flag = "SGLang's --limit-mm-data-per-request"
    limit_errors = (
        *((Limit.CONTEXT, pattern) for pattern in _CONTEXT_ERRORS),
        (Limit.IMAGES, rf"Image count \d+ exceeds limit {LIMIT} per request\."),
        (Limit.CLIPS, rf"Video count \d+ exceeds limit {LIMIT} per request\."),
    )

    @property
    def max_stops(self) -> int | None:
        return 32

    def _with_thinking(self, fields: Json, features: Features, behavior: TemplateBehavior, fixes: list[Fix]) -> Json:
        return with_thinking_switch(fields, bool(features.thinking), fixes)

    def _with_prefill(self, fields: Json, fixes: list[Fix]) -> Json:
        return with_continuation(fields, fixes)

    @classmethod
    async def find_version(cls, query: EngineQuery) -> Version | None:
        return version_in((await query("/server_info"))[1])

    async def find_source(self, query: EngineQuery, card: Json) -> str | None:
        _, info = await query("/model_info")
        return info.get("model_path") if isinstance(info, dict) else None

    async def encode(self, query: EngineQuery, text: str) -> list[int] | None:
        return await self._tokens(query, "/tokenize", {"prompt": text, "add_special_tokens": False}, "tokens")

    async def probe_template(self, query: EngineQuery, profile: Profile, templates: Templates) -> TemplateBehavior:
        if not (ours := templates.operator):
            return await self._as_files_say(templates)
        status, _ = await query(
            "/tokenize", {"messages": ONE_TURN, "chat_template_kwargs": {"chat_template": ours.source}}
        )
        if status != 200:
            return await self._as_files_say(templates, f"--chat-template is not applied until SGLang has {_TRUST}.")
        return replace(await self._as_files_say(replace(templates, own=ours)), injection=Injection.KWARGS)
