"""llama.cpp's `llama-server`, alone or as a router that starts one server for each model."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any
from urllib.parse import urlencode

from proxy.core.conversation import Json, Route
from proxy.core.json_values import dig
from proxy.engines import failures, prompting
from proxy.engines.base import Dialect, EngineQuery, ModelFacts, tokens_from
from proxy.engines.capabilities import Capabilities, LaunchFlags, Prefill
from proxy.engines.failures import LIMIT, USED, Limit
from proxy.engines.prompting import ONE_TURN, TemplateBehavior, Templates
from proxy.models.files import ModelFiles
from proxy.models.profile import Profile
from proxy.models.template import TemplateError

CONTEXT_ERRORS = (
    rf"request \({USED} tokens\) exceeds the available context size \({LIMIT} tokens\)",
    rf"input \({USED} tokens\) is larger than the max context size \({LIMIT} tokens\)",
)
# Without --parallel it has this many slots, and they share one context. No route tells that from `--parallel 4`.
_DEFAULT_SLOTS = 4
_ONE_TOKEN = " a"  # Every vocabulary has this word as one token, and joins no two of them.


@dataclass(frozen=True)
class LlamaCpp(Dialect):
    """llama.cpp's server. Its builds have numbers rather than versions, and not every build knows its own."""

    name = "llamacpp"
    title = "llama.cpp"

    @cached_property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            accepts_stop=True,
            max_stops=None,
            markers=("<__media__>",),  # Newer builds choose a random one when they start.
            uses_models_processor=False,
            sampling_fields=("temperature", "top_p", "top_k", "min_p"),
            takes_template_kwargs=True,
            prefill=Prefill.AUTOMATIC,
            parses_calls_by_template=True,
            field_aliases={"n_predict": "max_tokens", "n_cmpl": "n"},
            queues_queries=True,
            key_route="/props",
            limit_errors=(
                *((Limit.CONTEXT, pattern) for pattern in CONTEXT_ERRORS),
                (Limit.SOUNDS, "audio input is not supported - hint: "),
            ),
            flags=LaunchFlags(chat_template="--chat-template-file", special_tokens="--special"),
        )

    def answers_to(self, card: Json, name: str) -> bool:
        return name == card["id"] or name in (card.get("aliases") or ())

    def loads_on_demand(self, card: Json) -> bool:
        return "status" in card  # Only a router says whether a model is loaded.

    def revision(self, card: Json) -> object:
        # A router lists a model's details only while it is loaded.
        return None if self.loads_on_demand(card) else card.get("meta")

    async def load(self, query: EngineQuery, card: Json) -> None:
        """A router that cannot load a model may never answer."""
        status, reply = await query(_props_of(card))
        if status >= 500:  # There may be too little memory just now, so the next request tries again.
            raise self.error_from(status, reply)

    async def describe_model(self, query: EngineQuery, card: Json) -> ModelFacts:
        _, props = await query(_props_of(card))
        if not isinstance(props, dict) or "default_generation_settings" not in props:
            return ModelFacts(None, dig(card, "meta", "n_ctx"))
        tokenizer_config = {key: props[key] for key in ("chat_template", "bos_token", "eos_token") if props.get(key)}
        return ModelFacts(
            source=None,
            context_length=dig(props, "default_generation_settings", "n_ctx"),  # One prompt can fill it.
            files=ModelFiles(documents={"tokenizer_config.json": tokenizer_config}),
            other_names=(PurePath(props.get("model_path") or "").name,),
            sees_images=dig(props, "modalities", "vision") is not False,
            shares_context=props.get("total_slots") == _DEFAULT_SLOTS,
        )

    async def encode(self, query: EngineQuery, text: str) -> list[int] | None:
        return await tokens_from(query, "/tokenize", {"content": text}, "tokens")

    async def probe_template(self, query: EngineQuery, profile: Profile, templates: Templates) -> TemplateBehavior:
        async def render(messages: list[Json], /, **fields: Any) -> str:
            status, reply = await query("/apply-template", {"messages": messages, **fields})
            if status != 200:
                raise TemplateError(failures.from_body(status, reply, ()).message)
            return str(dig(reply, "prompt"))

        assumed = await super().probe_template(query, profile, templates)
        one_turn = await prompting.attempt(render, ONE_TURN)
        if one_turn is None:
            return assumed
        tokens = await tokens_from(query, "/tokenize", {"content": one_turn, "add_special": True}, "tokens")
        return replace(await prompting.as_rendered(render, assumed), one_turn_tokens=len(tokens or ()))

    async def count_prompt(self, query: EngineQuery, body: Json, behavior: TemplateBehavior) -> int | None:
        """Asks with prompts that are too long on purpose, since the refusal has the count and nothing is computed.

        The routes that only count tokens leave images out, and a reply of one token would run the vision encoder.
        """
        cards = dig((await query("/v1/models"))[1], "data") or []
        context = max((dig(card, "meta", "n_ctx") or 0 for card in cards), default=0)
        if not context:
            return None
        *earlier, last = body["messages"]
        padded = last | {"content": [*last["content"], {"type": "text", "text": _ONE_TOKEN * context}]}
        _, reply = await query(Route.CHAT, body | {"messages": [*earlier, padded], "max_tokens": 1})
        tokens: int | None = dig(reply, "error", "n_prompt_tokens")
        return tokens - context if tokens else None


def _props_of(card: Json) -> str:
    return "/props?" + urlencode({"model": card["id"]})
