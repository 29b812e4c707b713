"""Does the engine have a chat template that places images, and does it take the proxy's?"""

from proxy.cli.diagnostics.finding import Finding, Verdict
from proxy.cli.diagnostics.probe_client import Patient
from proxy.engines.vllm import Vllm


async def check(patient: Patient) -> Finding:
    model, how = patient.model, patient.model.prompting
    if how.advice or how.cannot_chat or how.cannot_place_images:
        text = "The template is missing, leaves out images, or is not the one that you gave."
        advice = how.advice or "Give the proxy a --chat-template that places images."
        return Finding(Verdict.PROBLEM, "template", text, (advice, *_on_the_engine(patient)))
    await patient.ask(patient.question())
    if not how.injection:
        return Finding(Verdict.OK, "template", "The engine answers with its own template.")
    if patient.pool.settings.chat_template:
        return Finding(Verdict.OK, "template", f"The engine accepts {how.template.origin}.")
    text = f"The engine has no template that places images for {model.name}. It accepts {how.template.origin}."
    remedies = ("Send requests through vlm-proxy serve, which injects it.", *_on_the_engine(patient))
    return Finding(Verdict.PROBLEM, "template", text, remedies)


def _on_the_engine(patient: Patient) -> list[str]:
    model = patient.model
    if not isinstance(model.dialect, Vllm):
        return []
    if own := patient.pool.settings.chat_template:
        return [f"Or start vLLM with --chat-template {own}"]
    source = f" --model-source {model.origins.files}" * bool(model.origins.files)  # the backbone decides the format
    command = f"vlm-proxy template --profile {model.profile.name}{source} > chat.jinja"
    return [f"Or run `{command}`, and start vLLM with --chat-template chat.jinja"] * bool(model.profile.turns.template)
