import pytest

from proxy.models import files, template
from tests.support.models import REFERENCE, needs_reference
from tests.support.requests import assistant, said, text, user


@pytest.mark.parametrize("name", ["chatml.jinja", "phi3.jinja", "deepseek-vl2.jinja", "smolvlm.jinja"])
def test_a_shipped_template_keeps_every_message_in_either_content_format(name):
    messages = [said("system", "One"), user("Two"), assistant("Three"), said("tool", "Four"), user("Five")]
    as_parts = [message | {"content": [text(message["content"]), {"type": "image"}]} for message in messages]
    prompt = template.shipped(name, {}).render(messages)
    places = [prompt.index(message["content"]) for message in messages]
    assert places == sorted(places)
    assert template.shipped(name, {}).render(as_parts) == prompt


@needs_reference
@pytest.mark.parametrize(
    ("checkpoint", "name"),
    [
        ("OpenGVLab--InternVL2-2B", "chatml"),
        ("OpenGVLab--InternVL2-4B", "phi3"),
        ("HuggingFaceTB--SmolVLM-256M-Instruct", "smolvlm"),
    ],
)
def test_a_shipped_template_writes_the_prompt_that_the_models_own_does(checkpoint, name):
    found = files.read(str(REFERENCE / "model-files" / checkpoint))
    messages, tokens = [user("One"), assistant("Two"), user("Three")], found.named_tokens
    own = template.ChatTemplate(found.chat_template, "", tokens)
    assert template.shipped(f"{name}.jinja", tokens).render(messages) == own.render(messages)
