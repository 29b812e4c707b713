"""Does the engine have a chat template that places images and tools, and does it take the proxy's?"""

from collections.abc import Iterator

from proxy.cli.diagnostics.finding import Finding, Severity
from proxy.cli.diagnostics.probe_client import ProbeClient


async def check(client: ProbeClient) -> Finding:
    model, behavior = client.model, client.model.prompting
    if behavior.advice or behavior.cannot_chat or behavior.cannot_place_images:
        text = "The template is missing, leaves out images, or is not the one that you gave."
        advice = behavior.advice or "Give the proxy a --chat-template that places images."
        return Finding(Severity.PROBLEM, "template", text, (advice, *_on_the_engine(client)))
    await client.query(client.question())
    if not behavior.injection:
        return Finding(Severity.OK, "template", "The engine answers with its own template.")
    if client.pool.settings.chat_template:
        return Finding(Severity.OK, "template", f"The engine accepts {behavior.template.origin}.")
    text = f"The engine has no template that places images for {model.name}. It accepts {behavior.template.origin}."
    remedies = ("Send requests through vlm-proxy serve, which injects it.", *_on_the_engine(client))
    return Finding(Severity.PROBLEM, "template", text, remedies)


def notes(client: ProbeClient) -> Iterator[Finding]:
    """What the template leaves out or refuses, which matters only to some clients."""
    dialect, rules = client.model.dialect, client.model.prompting.roles
    if rules.system and not rules.system_beside_images:
        text = "The template takes no system message beside an image. vlm-proxy serve moves it into the user's turn."
        yield Finding(Severity.NOTE, "system message", text)
    if rules.tools:
        return
    if dialect.capabilities.parses_calls_by_template and not rules.calls:
        text = f"The template leaves tools out, so {dialect.title} returns no tool call. vlm-proxy serve refuses them."
        has_ours = client.model.profile.turns.template == "chatml.jinja"  # The others have no tools either.
        remedies = [f"Give {dialect.title} a template with tools.", *(_on_the_engine(client) if has_ours else ())]
        yield Finding(Severity.NOTE, "tools", text, tuple(remedies))
        return
    flags = None if rules.calls else dialect.capabilities.flags.hermes_parser
    text = "The template leaves tools out. vlm-proxy serve describes them in the system turn."
    remedies = [f"To get the model's calls as tool_calls, {dialect.title} needs {flags}"] if flags else []
    yield Finding(Severity.NOTE, "tools", text, tuple(remedies))


def _on_the_engine(client: ProbeClient) -> list[str]:
    model = client.model
    flag = model.dialect.capabilities.flags.chat_template
    if not flag:
        return []
    template_file = client.pool.settings.chat_template
    if template_file:
        return [f"Or start {model.dialect.title} with {flag} {template_file}"]
    if not model.profile.turns.template:
        return []
    command = f"vlm-proxy template --profile {model.profile.name}"
    if model.origins.files:  # The backbone decides the format.
        command += f" --model-source {model.origins.files}"
    return [f"Or run `{command} > chat.jinja`, and start {model.dialect.title} with {flag} chat.jinja"]
