"""What discovery found, and from where."""

from proxy.cli.diagnostics.finding import Fact
from proxy.discovery.model_info import ModelInfo, Stop
from proxy.settings.schema import Settings


def facts(model: ModelInfo, settings: Settings, tells_version: bool) -> list[Fact]:
    dialect, behavior, origins = model.dialect, model.prompting, model.origins
    engine_facts = [Fact("engine", dialect.title, "--engine" if settings.engine else "/v1/models")]
    if dialect.assumed_version:
        if settings.engine_release:
            origin = "--engine-release"
        elif tells_version:
            origin = "the engine"
        else:
            origin = "assumed"
        engine_facts.append(Fact("release", dialect.version_label, origin))
    if behavior.injection:
        template = f"{behavior.template.origin}, injected"
    elif behavior.cannot_chat:
        template = "none"
    else:
        template = "the engine's"
    return [
        *engine_facts,
        Fact("model", model.name, "/v1/models"),
        Fact("files", origins.files or "none", "--model-source" if settings.model_source else "the engine"),
        Fact("profile", model.profile.name, origins.profile),
        *([Fact("images", "learned", origins.cost)] if origins.cost else []),
        Fact("context", f"{model.context_length} tokens" if model.context_length else "unknown", origins.context),
        Fact("stops", ", ".join(map(describe, model.stops)) or "none", "template, profile, tokenizer"),
        Fact("template", template, "the engine" if behavior.one_turn_tokens else "assumed"),
    ]


def describe(stop: Stop) -> str:
    return stop.text if stop.id is None else f"{stop.text} (id {stop.id})"
