"""What the model's maker asks of the engine. No engine tells its flags, so these are notes rather than checks."""

from collections.abc import Iterator

from proxy.cli.diagnostics.finding import Finding, Severity
from proxy.discovery.model_info import ModelInfo


def notes(model: ModelInfo) -> Iterator[Finding]:
    engine = model.dialect.title
    for launch in model.launch:
        yield _launch_note(engine, launch.flags, launch.purpose)
    unsent = {name: value for name, value in model.profile.defaults.fields.items() if name not in model.defaults}
    flag = model.dialect.capabilities.flags.special_tokens
    if flag and unsent.pop("skip_special_tokens", True) is False:
        yield _launch_note(engine, flag, "keep the markup in its replies")
    if unsent:
        text = f"The profile's default for {', '.join(unsent)} is not sent: {engine} is not known to take it."
        yield Finding(Severity.NOTE, "recipe", text, ("If it does, give the value in --defaults.",))


def _launch_note(engine: str, flags: str, purpose: str) -> Finding:
    text = f"This model needs a launch flag to {purpose}. The engine does not tell whether it has it."
    return Finding(Severity.NOTE, "recipe", text, (f"Start {engine} with {flags}",))
