"""What the model's maker asks of the engine. No engine tells its flags, so these are notes rather than checks."""

from collections.abc import Iterator

from proxy.cli.diagnostics.finding import Finding, Severity
from proxy.discovery.model_info import ModelInfo


def notes(model: ModelInfo) -> Iterator[Finding]:
    engine = model.dialect.title
    for launch in model.launch:
        text = f"This model needs a launch flag to {launch.purpose}. The engine does not tell whether it has it."
        yield Finding(Severity.NOTE, "recipe", text, (f"Start {engine} with {launch.flags}",))
    unsent = [name for name in model.profile.defaults.fields if name not in model.defaults]
    if unsent:
        text = f"The profile's default for {', '.join(unsent)} is not sent: {engine} is not known to take it."
        yield Finding(Severity.NOTE, "recipe", text, ("If it does, give the value in --defaults.",))
