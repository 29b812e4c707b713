"""Does the engine have a chat template that places images, and does it take the proxy's?"""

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
