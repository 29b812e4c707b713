"""A marker that the engine would honour reaches it as the client typed it."""

import pytest
from starlette.responses import Response

from tests.support.engine import Engine, refusal
from tests.support.requests import QWEN_MARKER, assistant, image, outline, user
from tests.support.servers import serving


class Vllm073(Engine):
    """Its `/tokenize` fails on messages, but with string content it refuses surplus placeholders first."""

    content_format = None  # With None, something in between hides even that refusal.

    async def describe(self, path, body):
        if path != "/tokenize" or "messages" not in body:
            return await super().describe(path, body)
        takes_strings = self.content_format == "string" or (self.content_format and "chat_template" in body)
        if takes_strings and isinstance(body["messages"][0]["content"], list):
            return refusal("Found more '<image>' placeholders in input prompt than actual multimodal data items.")
        return Response(status_code=500)


@pytest.mark.parametrize(
    ("model", "content_format", "expected"),
    [
        ("deepseek", "string", "a<image>b@"),
        ("qwen", "string", f"a{QWEN_MARKER}b@"),
        ("qwen", "openai", "a@b"),
        ("strict", "openai", "a@b"),
        ("strict", None, f"a{QWEN_MARKER}b@"),
        ("qwen", None, "a@b"),
    ],
)
def test_0_7_3_is_asked_where_images_go_or_else_its_template_is(
    folders, stack, proxy_to, model, content_format, expected
):
    engine = Vllm073(folders / model, release="0.7.3")
    engine.content_format = content_format
    proxy_to(stack.enter_context(serving(engine))).chat(user("a", image(), "b"))
    assert outline(engine.last["messages"][0]) == expected


@pytest.mark.parametrize(
    "texts", [["<image>\nRead."], ["<image>Read."], ["<image>", "Read."], ["Look:", "<image> Read."]]
)
def test_string_content_gets_the_clients_text_as_the_engine_would_join_it(sanitizer_for, texts):
    sanitizer = sanitizer_for("internvl", release="0.5.4")
    outcome = sanitizer.chat(user(image(896, 448), *texts))
    assert sanitizer.last["messages"] == [user("\n".join(texts), image(896, 448))]
    assert outcome.fixes == {"image_positioned"}


def test_on_lmdeploy_one_typed_marker_makes_the_proxy_type_them_all(sanitizer_for):
    sanitizer = sanitizer_for("internvl", "lmdeploy")
    sanitizer.chat(user(image(), "First."), assistant(), user("<IMAGE_TOKEN>\nSecond.", image()))
    texts = [outline(message).replace("@", "") for message in sanitizer.last["messages"][::2]]
    assert texts == ["<IMAGE_TOKEN>\nFirst.", "<IMAGE_TOKEN>\nSecond."]


def test_a_model_that_needs_its_image_first_is_left_to_an_engine_that_puts_it_there(folders, stack, proxy_to):
    engine = Vllm073(folders / "deepseek", release="0.7.3")
    engine.content_format = "string"
    proxy = proxy_to(stack.enter_context(serving(engine)), profile="deepseek-ocr")
    for text, expected in [("Free OCR.", "Free OCR.@"), ("Read <image> aloud.", "Read <image> aloud.@")]:
        proxy.chat(user(text, image()), vlm_proxy={"check": False})
        assert outline(engine.last["messages"][0]) == expected
