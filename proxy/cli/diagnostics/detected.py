"""What discovery found, and from where."""

from proxy.cli.diagnostics.finding import Fact
from proxy.discovery.model_info import ServedModel, Stop
from proxy.settings.schema import Settings


def facts(model: ServedModel, settings: Settings, tells_release: bool) -> list[Fact]:
    dialect, how, origins = model.dialect, model.prompting, model.origins
    found = [Fact("engine", dialect.title, "--engine" if settings.engine else "/v1/models")]
    if dialect.assumed_release:
        origin = "--engine-release" if settings.engine_release else "the engine" if tells_release else "assumed"
        found.append(Fact("release", dialect.release_in_words, origin))
    template = f"{how.template.origin}, injected" if how.injection else "none" if how.cannot_chat else "the engine's"
    return [
        *found,
        Fact("model", model.name, "/v1/models"),
        Fact("files", origins.files or "none", "--model-source" if settings.model_source else "the engine"),
        Fact("profile", model.profile.name, origins.profile),
        Fact("context", f"{model.context_length} tokens" if model.context_length else "unknown", origins.context),
        Fact("stops", ", ".join(map(in_words, model.stops)) or "none", "template, profile, tokenizer"),
        Fact("template", template, "the engine" if how.one_turn_tokens else "assumed"),
    ]


def in_words(stop: Stop) -> str:
    return stop.text if stop.id is None else f"{stop.text} (id {stop.id})"
