"""SGLang, as of 1.0.1."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from packaging.version import Version

from proxy.core.conversation import Json
from proxy.core.json_values import dig
from proxy.engines import prompting, vllm_probe
from proxy.engines.base import Dialect, EngineQuery, ModelFacts, tokens_from, version_in
from proxy.engines.capabilities import CACHE_FIELD, EXTENDED_SAMPLING, WEB_FORMATS, Capabilities, LaunchFlags, Prefill
from proxy.engines.failures import LIMIT, USED, Limit
from proxy.engines.prompting import FIRST, ONE_TURN, Injection, TemplateBehavior, Templates
from proxy.models.profile import Profile
from proxy.models.template import TemplateError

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
    """SGLang's OpenAI-compatible server."""

    name = "sglang"
    title = "SGLang"
    assumed_version = Version("1.0.1")

    @cached_property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            accepts_stop=True,
            takes_stop_ids=True,
            max_stops=32,
            matched_stop_field="matched_stop",
            sampling_fields=EXTENDED_SAMPLING,
            takes_template_kwargs=True,
            image_formats=WEB_FORMATS,
            takes_max_tokens_below_one=False,
            prefill=Prefill.BY_FIELD,
            refused_fields={"session_params": CACHE_FIELD},
            streams_usage=False,  # It can be asked to, but leaves the usage out of the first chunk.
            embeds_items=True,
            reranks_lists=True,
            serves_adapters=True,
            health_route="/ready",  # Its /health can generate a token.
            limit_errors=(
                *((Limit.CONTEXT, pattern) for pattern in _CONTEXT_ERRORS),
                (Limit.IMAGES, rf"Image count \d+ exceeds limit {LIMIT} per request\."),
                (Limit.CLIPS, rf"Video count \d+ exceeds limit {LIMIT} per request\."),
            ),
            busy_errors=("The request queue is full.",),
            flags=LaunchFlags(
                image_limit="SGLang's --limit-mm-data-per-request", hermes_parser="--tool-call-parser qwen"
            ),
        )

    @classmethod
    async def find_version(cls, query: EngineQuery) -> Version | None:
        return version_in((await query("/server_info"))[1])

    async def describe_model(self, query: EngineQuery, card: Json) -> ModelFacts:
        _, info = await query("/model_info")
        return ModelFacts(info.get("model_path") if isinstance(info, dict) else None, card.get("max_model_len"))

    async def encode(self, query: EngineQuery, text: str) -> list[int] | None:
        return await tokens_from(query, "/tokenize", {"prompt": text, "add_special_tokens": False}, "tokens")

    async def probe_template(self, query: EngineQuery, profile: Profile, templates: Templates) -> TemplateBehavior:
        override = templates.operator
        if not override:
            return await _as_rendered(query, profile, await prompting.as_files_say(templates))
        status, _ = await query(
            "/tokenize", {"messages": ONE_TURN, "chat_template_kwargs": {"chat_template": override.source}}
        )
        if status != 200:
            advice = f"--chat-template is not applied until SGLang has {_TRUST}."
            return await _as_rendered(query, profile, await prompting.as_files_say(templates, advice))
        return replace(await prompting.as_files_say(replace(templates, own=override)), injection=Injection.KWARGS)


async def _as_rendered(query: EngineQuery, profile: Profile, assumed: TemplateBehavior) -> TemplateBehavior:
    """Tries the template in force, which need not be the one in the model's files. No image is processed for this."""

    async def render(messages: list[Json], /, **fields: Any) -> str:
        tokens = await tokens_from(query, "/tokenize", {"messages": messages, **fields}, "tokens")
        if not tokens:
            raise TemplateError("SGLang does not tokenize these messages.")
        _, reply = await query("/detokenize", {"tokens": tokens, "skip_special_tokens": False})
        return str(dig(reply, "text"))

    if FIRST not in (await prompting.attempt(render, ONE_TURN) or ""):
        return assumed
    image = vllm_probe.image_part()
    prompts = await prompting.in_other_roles(render, image, FIRST)
    image_roles = {role for role, prompt in prompts.items() if profile.placeholder and profile.placeholder in prompt}
    return replace(
        assumed,
        roles=replace(await prompting.probe_roles(render, image), image_roles=frozenset({"user", *image_roles})),
        end_of_turn=await prompting.probe_end_of_turn(render),
        one_turn_tokens=len(await tokens_from(query, "/tokenize", {"messages": ONE_TURN}, "tokens") or ()),
    )
