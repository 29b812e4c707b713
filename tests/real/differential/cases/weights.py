"""Cases for engines that run real weights, and whose replies cannot be scripted nor their prompts logged.

The model samples greedily and gives the probability of each token, which changes with any change to the prompt or the
pixels. Each call is made twice, since the arithmetic also depends on how much of the prompt was cached.
"""

import re

import pytest

from tests.real.differential.calls import chat, complete, message, respond, twice
from tests.real.differential.cases.inputs import AWKWARD_TEXT, COLOUR, OTHER_PICTURE, PICTURE
from tests.support.requests import assistant, error_of, fixes_of, image_part, picture_url, said, user
from tests.support.servers import wait_for

CAPITAL = user("What is the capital of France?")
COLOUR_OF_PICTURE = user(image_part(PICTURE), "What colour?")
TOO_LONG = "a " * 2100


def greedy(side, *messages, **fields):
    return twice(chat, side, *messages, **{"temperature": 0, "logprobs": True, "max_tokens": 12} | fields)


def answer_of(response):
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]["message"]["content"].strip()


def explained(proxy, *messages, model=None):
    return proxy.post("/proxy/explain", json={"model": model or proxy.model, "messages": messages}).json()


class AnyWeights:
    """What llama.cpp and Ollama can both do, in a context of 2,048 tokens."""

    PARIS = RED = ""  # These are the model's answers, if it has been trained.

    def test_chat_text(self, compare, stream):
        compare(lambda side: greedy(side, CAPITAL, stream=stream), shows=self.PARIS)

    def test_chat_image(self, compare, stream):
        compare(lambda side: greedy(side, COLOUR_OF_PICTURE, stream=stream), shows=self.RED)

    def test_a_prompt_that_is_too_long_is_refused(self, proxy, proxy_with, stream):
        history = [user(TOO_LONG), assistant(), CAPITAL]
        # The second proxy believes in a larger context, so it is the engine's refusal that it passes on.
        for each in (proxy, proxy_with("--context-length", 8000)):
            assert error_of(each.chat(*history, stream=stream)) == (400, "context_length_exceeded", "messages")

    @pytest.mark.matrix
    def test_chat_history(self, compare):
        history = [said("system", "Be brief."), user(AWKWARD_TEXT), assistant(AWKWARD_TEXT), CAPITAL]
        compare(lambda side: greedy(side, *history), shows=self.PARIS)

    @pytest.mark.matrix
    def test_chat_images_between_text(self, compare):
        question = user("First", image_part(PICTURE), "then", image_part(OTHER_PICTURE), "Which is red?", "Say.")
        compare(lambda side: greedy(side, question), shows='"logprob"')

    @pytest.mark.matrix
    def test_chat_image_in_the_history(self, compare):
        compare(lambda side: greedy(side, COLOUR_OF_PICTURE, assistant(), user("Again?")), shows='"logprob"')

    @pytest.mark.matrix
    @pytest.mark.parametrize(
        "fields",
        [
            {"temperature": None, "seed": 7},
            {"temperature": 0.9, "top_p": 0.7, "seed": 7, "frequency_penalty": 0.5, "presence_penalty": 0.5},
            {"stop": " of"},
            {"stop": ["a", "b", "c", "d", " is"]},
            {"max_tokens": 3},
            {"top_logprobs": 2},
            {"response_format": {"type": "json_object"}},
            {"response_format": {"type": "json_schema", "json_schema": {"name": "colour", "schema": COLOUR}}},
        ],
        ids=lambda fields: "+".join(fields),
    )
    def test_chat_fields(self, compare, stream, fields):
        compare(lambda side: greedy(side, CAPITAL, stream=stream, **fields), shows='"finish_reason"')

    @pytest.mark.matrix
    def test_chat_stream_without_usage(self, compare):
        compare(lambda side: greedy(side, CAPITAL, stream=True, stream_options=None), shows=self.PARIS)

    @pytest.mark.matrix
    def test_chat_prefill(self, compare):
        compare(lambda side: greedy(side, CAPITAL, assistant("It is")), shows='"logprob"')

    @pytest.mark.matrix
    def test_completion(self, compare, stream):
        fields = {"temperature": 0, "max_tokens": 8, "logprobs": 1, "stream": stream}
        compare(lambda side: twice(complete, side, "The capital of France is", **fields), shows=self.PARIS)

    @pytest.mark.matrix
    def test_messages_and_responses_give_the_same_answer(self, compare):
        """The proxy serves both through the chat route, so their envelopes are its own rather than the engine's."""

        def case(side):
            anthropic = message(side, CAPITAL, temperature=0, max_tokens=20)
            openai = respond(side, CAPITAL["content"], temperature=0, max_output_tokens=20)
            return anthropic["content"][0]["text"], anthropic["stop_reason"], openai["output"][0]["content"][0]["text"]

        compare(case, shows=self.PARIS)

    @pytest.mark.matrix
    def test_models(self, compare):
        compare(lambda side: [card.id for card in side.openai.models.list()], shows=compare.engine.model)


class RealWeights(AnyWeights):
    """With SmolVLM, which knows the answers and ends its turn."""

    PARIS, RED = "Paris", "Red"

    def test_the_size_of_a_prompt_is_predicted(self, proxy):
        """By the model's own processor the image would cost hundreds of tokens, but these engines do not tile it."""
        explained(proxy, COLOUR_OF_PICTURE)  # This begins the probes, which can outlast its wait on a busy machine.
        wait_for(lambda: "Images:" in proxy.log.read_text(), 600)
        budget = explained(proxy, COLOUR_OF_PICTURE)["budget"]
        counted = proxy.chat(COLOUR_OF_PICTURE, max_tokens=1).json()["usage"]["prompt_tokens"]
        assert abs(budget["text"] + budget["images"] - counted) <= 1  # An image can split a token of the text.
        probes = int(re.search(r"all (\d+) probes", proxy.log.read_text())[1])
        has_generated = "measured by the engine's usage" in proxy.log.read_text()
        assert probes <= 4 or not has_generated

    def test_images_listed_on_a_message_reach_the_model(self, engine, proxy):
        listed = said("user", "What colour?", images=[PICTURE.partition(",")[2]])
        proxied = proxy.chat(listed, temperature=0, max_tokens=4)
        assert answer_of(proxied) == "Red."
        counted = engine.chat(COLOUR_OF_PICTURE, max_tokens=1).json()["usage"]["prompt_tokens"]
        assert proxied.json()["usage"]["prompt_tokens"] == counted
        assert engine.chat(listed, max_tokens=1).json()["usage"]["prompt_tokens"] < counted - 64

    @pytest.mark.parametrize("limit", [0, -1, -2])
    def test_chat_with_a_limit_below_one(self, compare, limit):
        compare(lambda side: greedy(side, CAPITAL, max_tokens=limit), shows='"finish_reason"')

    @pytest.mark.matrix
    def test_chat_photo(self, compare):
        compare(lambda side: greedy(side, user(image_part(side.photo), "What colour?")), shows='"logprob"')

    @pytest.mark.matrix
    def test_old_webp_image_is_converted(self, proxy):
        webp = user(image_part(picture_url(90, 60, "blue", "WEBP")), "Look.")
        response = proxy.chat(webp, assistant(), user("What colour was it?"), temperature=0, max_tokens=12)
        assert "blue" in answer_of(response).lower()
        assert "image_converted" in fixes_of(response)

    @pytest.mark.matrix
    def test_chat_without_a_limit(self, compare, stream):
        compare(lambda side: greedy(side, CAPITAL, stream=stream, max_tokens=None), shows='"finish_reason"')
