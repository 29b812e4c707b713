import pytest

from proxy.models import files, template
from tests.support.models import REFERENCE, needs_reference
from tests.support.requests import assistant, said, text, user

THREE_TURNS = [user("One"), assistant("Two"), user("Three")]
# What a model's own template writes for them, by the shipped template that stands in for it.
PROMPTS = {
    "chatml": "<s><|im_start|>user\nOne<|im_end|>\n<|im_start|>assistant\nTwo<|im_end|>\n"
    "<|im_start|>user\nThree<|im_end|>\n<|im_start|>assistant\n",
    "phi3": "<s><|user|>\nOne<|end|>\n<|assistant|>\nTwo<|end|>\n<|user|>\nThree<|end|>\n<|assistant|>\n",
    "smolvlm": "<|im_start|>User: One<end_of_utterance>\nAssistant: Two<end_of_utterance>\n"
    "User: Three<end_of_utterance>\nAssistant:",
}


@pytest.mark.parametrize("name", ["chatml.jinja", "phi3.jinja", "deepseek-vl2.jinja", "smolvlm.jinja"])
def test_a_shipped_template_keeps_every_message_in_either_content_format(name):
    messages = [said("system", "One"), user("Two"), assistant("Three"), said("tool", "Four"), user("Five")]
    as_parts = [message | {"content": [text(message["content"]), {"type": "image"}]} for message in messages]
    prompt = template.shipped(name, {}).render(messages)
    places = [prompt.index(message["content"]) for message in messages]
    assert places == sorted(places)
    assert template.shipped(name, {}).render(as_parts) == prompt


@pytest.mark.parametrize(
    ("name", "bos", "eos"),
    [("chatml", "<s>", "</s>"), ("phi3", "<s>", "</s>"), ("smolvlm", "<|im_start|>", "<end_of_utterance>")],
)
def test_a_shipped_template_writes_the_prompt_that_the_models_own_does(name, bos, eos):
    shipped = template.shipped(f"{name}.jinja", {"bos_token": bos, "eos_token": eos})
    assert shipped.render(THREE_TURNS) == PROMPTS[name]


@needs_reference
def test_the_recorded_prompts_are_those_of_the_real_templates():
    for name, checkpoint in [
        ("chatml", "OpenGVLab--InternVL2-2B"),
        ("phi3", "OpenGVLab--InternVL2-4B"),
        ("smolvlm", "HuggingFaceTB--SmolVLM-256M-Instruct"),
    ]:
        found = files.read(str(REFERENCE / "model-files" / checkpoint))
        assert template.ChatTemplate(found.chat_template, "", found.named_tokens).render(THREE_TURNS) == PROMPTS[name]
