"""The corpus on llama.cpp and Ollama with a tiny Qwen2.5-VL, whose images have their own resolution."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from proxy.core.conversation import Route
from tests.real.differential.cases.chat import TOOLS
from tests.real.differential.cases.weights import CAPITAL, AnyWeights, answer_of, explained
from tests.real.differential.comparison import Comparison
from tests.support import files
from tests.support.requests import data_url, error_of, image, image_part, user
from tests.support.routes import body_for
from tests.support.servers import wait_for

pytestmark = pytest.mark.matrix
ENDLESS = "root ::= [a-z] root"  # Left to itself, the model writes bytes that are not UTF-8, on which llama.cpp fails.


@pytest.fixture
def compare(engine, proxy):
    return Comparison(engine, proxy)


def learn_costs(proxy):
    """The probes can outlast a request's wait for them on a busy machine."""
    explained(proxy, user(image()))
    assert "the scheme cells fits" in wait_for(lambda: proxy.log.read_text().partition("Images:")[2], 600)


def writing(value):
    """The request field that makes any model write this value."""
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "fixed", "schema": {"const": value}}}}


class Clicks:
    """The class's `SCREEN_DIRECTLY` is what the engine alone would make of a screenshot, if it had the context."""

    def test_a_click_in_a_shrunk_screenshot_is_mapped(self, proxy):
        learn_costs(proxy)
        response = proxy.chat(user(image(2560, 1440), "Click."), max_tokens=40, **writing({"point_2d": [700, 420]}))
        x, y = json.loads(answer_of(response))["point_2d"]
        width, height = map(int, response.headers["x-vlm-proxy-images"].partition("->")[2].split("x"))
        assert width < 2000
        assert (x, y) == pytest.approx(
            (700 * self.SCREEN_DIRECTLY[0] / width, 420 * self.SCREEN_DIRECTLY[1] / height), abs=1
        )

    def test_half_a_cell_costs_what_was_predicted(self, proxy):
        learn_costs(proxy)
        question = user(image(350, 462), "What colour?")
        budget, reply = explained(proxy, question)["budget"], proxy.chat(question, max_tokens=1).json()
        assert budget["text"] + budget["images"] == pytest.approx(reply["usage"]["prompt_tokens"], abs=2)


class TestLlamaCpp(AnyWeights, Clicks):
    ENGINE = ("llama.cpp", "qwen")
    SCREEN_DIRECTLY = (2380, 1344)  # It gives an image at most 4,096 tokens.

    def test_the_pages_of_a_pdf_do_not_overflow_the_context_together(self, engine, proxy_with):
        """Each page takes over a third of the context that the four slots share."""
        proxy = proxy_with("--max-image-tokens", 750)
        document = image_part(data_url(files.pdf("red", "green", "blue", "yellow"), "application/pdf"))
        response = proxy.chat(user(document, "Read."), max_tokens=64, grammar=ENDLESS, vlm_proxy={"split": "pages"})
        assert [(page["attempts"], "error" in page) for page in response.json()["vlm_proxy"]["pages"]] == [
            (1, False)
        ] * 4
        assert engine.answers("/health")

    def test_nor_do_several_clients(self, engine, proxy):
        def statuses(side):
            def status(number):
                return side.chat(user(f"{number}" + " a" * 500), max_tokens=200, grammar=ENDLESS).status_code

            with ThreadPoolExecutor(4) as clients:
                return set(clients.map(status, range(4)))

        assert (statuses(proxy), 500 in statuses(engine)) == ({200}, True)

    def test_tools_that_the_template_would_lose_are_refused(self, engine, proxy):
        direct = [engine.chat(CAPITAL, max_tokens=1, tools=tools).json() for tools in (TOOLS, [])]
        assert direct[0]["usage"]["prompt_tokens"] == direct[1]["usage"]["prompt_tokens"]
        assert error_of(proxy.chat(CAPITAL, tools=TOOLS)) == (400, "unsupported_field", "tools")


class TestLlamaCppAsOllamaStartsIt:
    """From 0.30, Ollama gives Qwen-VL's images at least 1,024 tokens, as llama.cpp's own log advises."""

    ENGINE = ("llama.cpp", "qwen", "--image-min-tokens", "1024")

    def test_the_scheme_fits(self, proxy):
        learn_costs(proxy)
        assert explained(proxy, user(image(280, 140)))["budget"]["images"] == 46 * 23 + 2


class TestOllama(AnyWeights, Clicks):
    """The model's name, `clicker`, does not tell its family."""

    ENGINE = ("ollama", "qwen")
    SCREEN_DIRECTLY = (2548, 1428)  # No probe that fits this context shows a limit, so that of the profile holds.

    def test_a_loop_at_which_ollama_gives_up_is_no_complete_answer(self, engine, proxy):
        fields = {"max_tokens": 99, **writing("7" * 60)}
        assert engine.chat(CAPITAL, **fields).json()["choices"][0]["finish_reason"] is None
        assert proxy.chat(CAPITAL, **fields).json()["choices"][0]["finish_reason"] == "length"
        schema = {"type": "json_schema", "schema": {"const": "7" * 60}}
        body = {"model": proxy.model, **body_for(Route.MESSAGES, [CAPITAL], 99), "output_config": {"format": schema}}
        assert proxy.post(Route.MESSAGES, json=body).json()["stop_reason"] == "max_tokens"

    def test_its_descriptions_are_served_without_folders(self, engine, proxy):
        for path in ("/api/tags", "/api/ps", "/api/version"):
            assert proxy.get(path).json().keys() == engine.get(path).json().keys()
        direct, proxied = (side.post("/api/show", json={"model": "clicker"}) for side in (engine, proxy))
        assert ("ollama-models" in direct.text, "ollama-models" in proxied.text) == (True, False)
        assert "vision" in proxied.json()["capabilities"]
