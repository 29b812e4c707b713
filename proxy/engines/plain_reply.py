"""How each engine's non-streaming reply differs from its stream, and when the one can be made from the other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from proxy.core.conversation import Route
from proxy.engines.base import Dialect


@dataclass(frozen=True)
class PlainReply:
    """The form of one engine's non-streaming replies. The defaults are those of OpenAI's API."""

    is_known_since: str | None = None  # From this version on, a stream holds all that the plain reply does.

    # A request with one of these fields gets another answer when it is streamed, or a refusal.
    unstreamable_fields: tuple[str, ...] = ()
    # If not, that shows on Responses, with a stop string, and where the prompt holds the end of some reasoning.
    streams_reasoning_alike: bool = True
    repeats_prefill: bool = False  # Its plain reply begins with the prefill, and its stream does not.
    streams_several_prompts: bool = True

    # A stream leaves these out where they are null. Each is a path, which goes through every item of a list.
    chat_nulls: tuple[str, ...] = ()
    completion_nulls: tuple[str, ...] = ()
    empty_content: str | None = ""
    empty_content_beside_more: str | None = None  # The message has reasoning or tool calls.
    numbers_tool_calls: bool = False

    def can_be_streamed(self, route: Route, fields: Mapping[str, Any], roles: Sequence[str], may_reason: bool) -> bool:
        """Whether the model's answer to a request with these fields and messages is the same in a stream."""
        if may_reason and not self.streams_reasoning_alike:
            has_switch = any(_is_set(fields.get(name)) for name in ("stop", "chat_template_kwargs", "reasoning_effort"))
            if has_switch or route is Route.RESPONSES or "assistant" in roles:
                return False
        prompt = fields.get("prompt")
        has_several_prompts = isinstance(prompt, list) and len(prompt) > 1
        return not (
            any(_is_set(fields.get(name)) for name in self.unstreamable_fields)
            or (self.repeats_prefill and "assistant" in roles[-1:])
            or (has_several_prompts and not self.streams_several_prompts)
        )


_VLLM_NULLS = (
    *("service_tier", "system_fingerprint", "ec_transfer_params", "kv_transfer_params", "metrics"),
    *("choices.logprobs", "choices.stop_reason", "choices.token_ids", "choices.routed_experts"),
    *("choices.weight_versions", "usage.prompt_tokens_details", "usage.completion_tokens_details"),
    *("usage.prompt_tokens_details.created_cache_tokens", "usage.prompt_tokens_details.multimodal_tokens"),
)
_USAGE_DETAILS = ("usage.prompt_tokens_details", "usage.completion_tokens_details")

_BY_ENGINE = {
    "vllm": PlainReply(
        is_known_since="0.35",
        streams_reasoning_alike=False,
        # Its tool parsers read a stream by other rules.
        unstreamable_fields=("tools", "echo", "prompt_logprobs", "use_beam_search", "include"),
        chat_nulls=(
            *_VLLM_NULLS,
            "prompt_logprobs",
            *(f"choices.message.{name}" for name in ("refusal", "audio", "function_call", "reasoning")),
        ),
        completion_nulls=(*_VLLM_NULLS, "choices.prompt_logprobs"),
    ),
    "lmdeploy": PlainReply(
        is_known_since="0.18",
        streams_several_prompts=False,  # It gives every choice the index 0.
        chat_nulls=(
            *("service_tier", "choices.message.reasoning_content", "choices.message.tool_calls", *_USAGE_DETAILS),
            *("choices.logprobs", "choices.output_token_logprobs", "choices.output_ids", "choices.routed_experts"),
            "usage.completion_tokens_details.accepted_prediction_tokens",
            "usage.completion_tokens_details.rejected_prediction_tokens",
            "usage.completion_tokens_details.audio_tokens",
        ),
        completion_nulls=("choices.logprobs", *_USAGE_DETAILS),
        empty_content=None,
    ),
    "sglang": PlainReply(
        is_known_since=None,  # Only its plain reply has `metadata`, with the version of the weights.
        unstreamable_fields=(
            *("tools", "include", "return_token_ids", "return_prompt_token_ids", "return_meta_info"),
            "return_hidden_states",
        ),
        chat_nulls=("usage.prompt_tokens_details",),
        completion_nulls=("usage.prompt_tokens_details",),
        empty_content_beside_more="",
    ),
    "llamacpp": PlainReply(
        is_known_since="0",
        # Its stream has no probability for a token without text.
        unstreamable_fields=("logprobs", "n_probs", "verbose", "return_progress"),
        repeats_prefill=True,
        empty_content_beside_more="",
    ),
    "ollama": PlainReply(is_known_since="0", empty_content_beside_more="", numbers_tool_calls=True),
}


def of(dialect: Dialect) -> PlainReply:
    return _BY_ENGINE.get(dialect.name, PlainReply())


def is_known(dialect: Dialect) -> bool:
    """Whether a reply that is assembled from this engine's stream is known to equal its plain reply."""
    since = of(dialect).is_known_since
    return since is not None and not dialect.is_before(since)


def _is_set(value: object) -> bool:
    """Zero counts: `prompt_logprobs: 0` asks for those of the prompt's own tokens."""
    return value is not False and value not in (None, "", [])
