"""granite-docling's real weights on real vLLM. Its markup is made of special tokens, which the engine skips."""

import pytest
from PIL import Image, ImageDraw, ImageFont

from proxy.checking import doctags
from proxy.core.page_content import WHOLE
from tests.support.engine import streamed_text
from tests.support.requests import data_url, encoded, fixes_of, image_part, user

PROMPT = "Convert this page to docling."
RECIPE = {"temperature": 0, "skip_special_tokens": False}
SMALL = '{"size": {"longest_edge": 1024}}'
ROWS = [("Plant", "Count"), ("Fern", "12"), ("Rose", "34")]


def table(degrees=0):
    page = Image.new("RGB", (512, 256), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(24)
    for row, cells in enumerate(ROWS):
        for column, cell in enumerate(cells):
            left, top = 40 + 205 * column, 40 + 58 * row
            draw.rectangle((left, top, left + 205, top + 58), outline="black", width=2)
            draw.text((left + 14, top + 14), cell, "black", font)
    return data_url(encoded(page.rotate(degrees, expand=True)))


TABLE = table()
QUESTION = user(image_part(TABLE), PROMPT)


def content_of(response):
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]["message"]["content"]


@pytest.mark.matrix
class TestDocling:
    ENGINE = ("vllm", "docling", "--mm-processor-kwargs", SMALL)
    PROXY_FLAGS = ("--processor-kwargs", SMALL)

    @pytest.fixture(scope="class")
    def by_the_recipe(self, engine):
        answer = content_of(engine.chat(QUESTION, max_tokens=100, **RECIPE))
        assert "<fcel>Fern<fcel>12<nl>" in answer
        return answer

    def test_the_engine_alone_runs_the_cells_together(self, engine):
        assert "Fern12" in content_of(engine.chat(QUESTION, max_tokens=100, temperature=0))

    def test_a_plain_request_gets_the_reply_of_the_makers_recipe(self, proxy, by_the_recipe):
        response = proxy.chat(QUESTION, max_tokens=100)
        assert (content_of(response), fixes_of(response)) == (by_the_recipe, {"default_applied"})

    def test_a_page_on_its_side_is_read_as_the_upright_one_is_and_agrees(self, proxy, by_the_recipe):
        response = proxy.chat(user(image_part(table(90)), PROMPT), max_tokens=100)
        (page,) = response.json()["vlm_proxy"]["pages"]
        assert (page["verdict"], page["turned"], page["attempts"]) == ("agrees", 90, 1)
        assert content_of(response) == doctags.moved(by_the_recipe, WHOLE, 90)

    def test_the_end_of_turn_does_not_leak_into_a_stream(self, engine, proxy, by_the_recipe):
        fields = {"max_tokens": 100, "stream": True, "include_stop_str_in_output": True}
        assert streamed_text(engine.chat(QUESTION, **fields, **RECIPE)).endswith("<|end_of_text|>")
        assert streamed_text(proxy.chat(QUESTION, **fields)) == by_the_recipe

    def test_the_responses_route_gets_the_recipe_too(self, proxy, by_the_recipe):
        parts = [{"type": "input_image", "image_url": TABLE, "detail": "auto"}, {"type": "input_text", "text": PROMPT}]
        question = [{"role": "user", "content": parts}]
        response = proxy.openai.responses.create(model=proxy.model, input=question, max_output_tokens=100)
        assert response.output_text == by_the_recipe

    def test_several_choices_are_not_refused_for_a_temperature_of_0(self, engine, proxy):
        assert engine.chat(user("Hi"), max_tokens=1, n=2, temperature=0).status_code == 400
        assert len(proxy.chat(user("Hi"), max_tokens=1, n=2).json()["choices"]) == 2
