"""Ollama, which lists every model that it has on disk, and loads one when a request names it."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from packaging.version import Version

from proxy.core.conversation import Features, Json, Message, Route
from proxy.core.errors import ErrorCode
from proxy.core.fixes import Fix, FixCode
from proxy.core.json_values import dig, without
from proxy.engines import failures, llamacpp, ollama_embeddings, ollama_native, prompting
from proxy.engines.base import Dialect, EngineQuery, ModelFacts, version_in
from proxy.engines.capabilities import Capabilities, Prefill, ToolArguments
from proxy.engines.failures import EngineError, Limit
from proxy.engines.native import NativeCall
from proxy.engines.prompting import ONE_TURN, TemplateBehavior, Templates
from proxy.models import gguf
from proxy.models.profile import Profile
from proxy.models.template import TemplateError

_OVERFLOW = "the input length exceeds the context length"
_NEAREST_EFFORTS = {"minimal": "low", "xhigh": "max", "ultra": "max"}  # Only its OpenAI route knows the keys.
_NATIVE_CALLS: dict[Route, Callable[[Json], NativeCall | None]] = {
    Route.CHAT: ollama_native.chat,
    Route.COMPLETIONS: ollama_native.completion,
    Route.EMBEDDINGS: ollama_embeddings.call,
}


@dataclass(frozen=True)
class Ollama(Dialect):
    """Ollama's server."""

    name = "ollama"
    title = "Ollama"
    assumed_version = Version("0.24.0")

    @cached_property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            tool_arguments=ToolArguments.OBJECT,
            accepts_stop=False,  # A request's stops replace those of the model, so the proxy adds none.
            max_stops=None,
            marker_patterns=(r"\[img-\d+\]",),
            uses_models_processor=False,
            prefill=Prefill.AUTOMATIC,
            probes_are_costly=True,
            queues_queries=True,
            health_route="/api/version",
            limit_errors=tuple((Limit.CONTEXT, pattern) for pattern in llamacpp.CONTEXT_ERRORS),
            busy_errors=("server busy, please try again.",),
        )

    @classmethod
    async def recognizes(cls, query: EngineQuery, card: Json) -> bool:
        """Its cards have the model's namespace as their owner. Other servers imitate /api/version, but not this."""
        return ":" in card["id"] and (await query("/"))[1] == "Ollama is running"

    @classmethod
    async def find_version(cls, query: EngineQuery) -> Version | None:
        return version_in((await query("/api/version"))[1])

    def answers_to(self, card: Json, name: str) -> bool:
        return _shortest(name) == _shortest(card["id"])

    def loads_on_demand(self, card: Json) -> bool:
        return True

    def revision(self, card: Json) -> object:
        return card.get("created")

    async def describe_model(self, query: EngineQuery, card: Json) -> ModelFacts:
        status, shown = await query("/api/show", {"verbose": True})
        if status != 200 or not isinstance(shown, dict):
            return ModelFacts(None, None)
        metadata, abilities = shown.get("model_info") or {}, shown.get("capabilities")
        return ModelFacts(
            source=None,
            context_length=await _loaded_context(query, card["id"], shown),
            files=await asyncio.to_thread(gguf.files_of, metadata),
            tokenizer=await asyncio.to_thread(gguf.tokenizer_of, metadata),
            other_names=gguf.family_names(metadata, shown.get("projector_info") or {}),
            sees_images=not abilities or "vision" in abilities,
        )

    async def probe_template(self, query: EngineQuery, profile: Profile, templates: Templates) -> TemplateBehavior:
        async def render(messages: list[Json], /, **fields: Any) -> str:
            body = {"messages": messages, "max_tokens": 1, "_debug_render_only": True}
            status, reply = await query(Route.CHAT, body | fields)
            prompt = dig(reply, "_debug_info", "rendered_template")
            if not isinstance(prompt, str):
                raise TemplateError(failures.from_body(status, reply, ()).message)
            return prompt

        assumed = await super().probe_template(query, profile, templates)
        if await prompting.attempt(render, ONE_TURN) is None:
            return assumed
        _, reply = await query(Route.CHAT, {"messages": ONE_TURN, "max_tokens": 1})
        behavior = await prompting.as_rendered(render, assumed)
        return replace(behavior, one_turn_tokens=dig(reply, "usage", "prompt_tokens"))

    def translate(self, fields: Json, wanted: Features, behavior: TemplateBehavior, fixes: list[Fix]) -> Json:
        # A model that can think does so unless it is told not to, and any other would refuse to be told to.
        if wanted.thinking is False:
            fields = fields | {"reasoning_effort": "none"}
            fixes.append(Fix(FixCode.FIELD_RENAMED, "thinking", "sent as reasoning_effort"))
        return super().translate(fields, replace(wanted, thinking=None), behavior, fixes)

    def write(
        self, messages: Sequence[Message], fields: Mapping[str, Any], behavior: TemplateBehavior, fixes: list[Fix]
    ) -> Json:
        body = super().write(messages, fields, behavior, fixes)
        if body.get("max_completion_tokens"):
            body["max_tokens"] = body.pop("max_completion_tokens")
            fixes.append(Fix(FixCode.FIELD_RENAMED, "max_completion_tokens", "Ollama reads only max_tokens"))
        if nearest := _NEAREST_EFFORTS.get(str(ollama_native.effort_of(body))):
            body = without(body, "reasoning") | {"reasoning_effort": nearest}
            fixes.append(
                Fix(FixCode.FIELD_RENAMED, "reasoning_effort", f"sent as {nearest}, which is Ollama's nearest")
            )
        return body

    def native_call(self, route: Route, body: Json) -> NativeCall | None:
        return _NATIVE_CALLS[route](body) if route in _NATIVE_CALLS else None

    def error_from(self, status: int, body: Any) -> EngineError:
        error = super().error_from(status, _unwrapped(body))
        if error.message == ollama_native.GAVE_UP_ON_A_LOOP:  # The fault is not the replica's, so this is no 5xx.
            message = "The model fell into a loop, and Ollama dropped its answer. A stream has the text up to there."
            return EngineError(ErrorCode.ENGINE_REJECTED, message, status=422)
        if error.message == _OVERFLOW:
            message = (
                "The input does not fit the context with which Ollama loads this model. "
                "Shorten it, or raise OLLAMA_CONTEXT_LENGTH or the model's num_ctx. "
                "To embed only its beginning, send truncate_prompt_tokens: -1."
            )
            return EngineError(ErrorCode.CONTEXT_LENGTH_EXCEEDED, message, "messages")
        if error.message.startswith('option "'):  # It answers 500 to a sampling setting of the wrong type.
            return super().error_from(400, body)
        return error


def _unwrapped(body: Any) -> Any:
    """From 0.30, Ollama runs llama.cpp's server, and gives that server's JSON as the text of an error."""
    with suppress(TypeError, ValueError, RecursionError):
        inner = json.loads(dig(body, "error", "message") or dig(body, "error"))
        return inner if dig(inner, "error") else body
    return body


def _shortest(name: str) -> str:
    """Ollama ignores case, and assumes the tag `latest` and the namespace `library` of its own registry."""
    return name.lower().removeprefix("registry.ollama.ai/").removeprefix("library/").removesuffix(":latest")


async def _loaded_context(query: EngineQuery, name: str, shown: Json) -> int | None:
    """Loads the model, since its context depends on the server's settings and on the memory that it finds."""
    status, reply = await query("/api/chat", {"messages": [], "stream": False})
    if status >= 500:  # There may be too little memory just now, so the next request tries again.
        raise failures.from_body(status, reply, ())
    if status != 200:  # A model that only embeds cannot chat.
        return None
    loaded = dig((await query("/api/ps"))[1], "models") or []

    def weights(model: Json) -> list[Any]:
        return [dig(model, "details", key) for key in ("families", "parameter_size", "quantization_level")]

    # Models that share their weights share a process, which is listed under the name that loaded it.
    named = [model for model in loaded if model.get("name") == name]
    alike = [model for model in loaded if weights(model) == weights(shown)]
    return (named or alike)[0].get("context_length") if named or len(alike) == 1 else None
