"""The corpus on llama.cpp and Ollama, and what each of them gets wrong when it is called directly."""

import pytest

from tests.real.differential.calls import chat, twice
from tests.real.differential.cases.chat import PAST_CALL, TOOLS
from tests.real.differential.cases.inputs import AWKWARD_TEXT, PICTURE
from tests.real.differential.cases.weights import (
    CAPITAL,
    COLOUR_OF_PICTURE,
    TOO_LONG,
    RealWeights,
    answer_of,
    explained,
    greedy,
)
from tests.real.differential.comparison import Comparison
from tests.support import files
from tests.support.requests import assistant, error_of, fixes_of, image_part, said, sound, user


@pytest.fixture
def compare(engine, proxy):
    return Comparison(engine, proxy)


def prompt_tokens(response):
    assert response.status_code == 200, response.text
    return response.json()["usage"]["prompt_tokens"]


class TestLlamaCpp(RealWeights):
    ENGINE = ("llama.cpp", "smolvlm")

    def test_the_context_is_discovered(self, proxy):
        assert explained(proxy, CAPITAL)["budget"]["context"] == 2048

    def test_props_tell_of_vision_but_not_of_folders(self, engine, proxy):
        direct, proxied = engine.get("/props").json(), proxy.get("/props").json()
        assert (proxied["modalities"]["vision"], proxied["model_path"]) == (True, "SmolVLM-256M.gguf")
        assert {key for key in direct if direct[key] != proxied.get(key)} == {"model_path", "media_marker"}

    def test_no_old_audio_ends_a_conversation(self, engine, proxy):
        messages = [user(sound(files.wav(0.1))), assistant(), CAPITAL]
        assert engine.chat(*messages, max_tokens=1).is_error
        assert "audio_evicted" in fixes_of(proxy.chat(*messages, max_tokens=1).raise_for_status())

    def test_n_predict_overrides_max_tokens(self, compare):
        outcome = compare(lambda side: greedy(side, CAPITAL, max_tokens=2, n_predict=4), shows='"completion_tokens": 4')
        assert "field_renamed" in outcome.fixes

    def test_tokenizer(self, compare):
        compare(lambda side: side.post("/tokenize", content=AWKWARD_TEXT), shows='"tokens": [2')
        compare(lambda side: side.post("/detokenize", tokens=[1, 500]), shows="<|im_start|>")

    @pytest.mark.matrix
    def test_own_fields(self, compare, stream):
        fields = {"grammar": 'root ::= "Rome"', "top_k": 3, "min_p": 0.1, "id_slot": 0}
        compare(lambda side: greedy(side, CAPITAL, stream=stream, **fields), shows="Rome")

    @pytest.mark.matrix
    def test_a_request_right_after_a_stream_is_answered(self, proxy):
        """The engine closes the connection after each stream, though it has announced that it would not."""
        assert [proxy.chat(CAPITAL, stream=True, max_tokens=1).status_code for _ in range(30)] == [200] * 30


@pytest.mark.matrix
class TestLlamaCppRouter:
    ENGINE = ("llama.cpp", "router")

    def test_only_the_model_that_is_asked_for_is_loaded(self, engine, proxy):
        def loaded():
            return [
                card["id"] for card in engine.get("/v1/models").json()["data"] if card["status"]["value"] == "loaded"
            ]

        assert loaded() == []
        assert "Paris" in answer_of(proxy.chat(CAPITAL, model="spare", temperature=0))
        assert explained(proxy, CAPITAL, model="spare")["budget"]["context"] == 2048
        assert loaded() == ["spare"]


class TestOllamaLoading:
    ENGINE = ("ollama", "smolvlm")

    def test_only_the_model_that_is_asked_for_is_loaded(self, engine, proxy):
        def loaded():
            return [model["name"] for model in engine.get("/api/ps").json()["models"]]

        assert error_of(proxy.chat(CAPITAL, model="absent"))[:2] == (404, "model_not_found")
        assert proxy.chat(CAPITAL, model=None).status_code == 400
        assert loaded() == []
        assert "Paris" in answer_of(proxy.chat(CAPITAL, model="team/long:256m", temperature=0))
        assert loaded() == ["team/long:256m"]

    def test_each_model_has_its_own_context_under_every_name(self, proxy):
        contexts = {"Team/Long:256M": 3072, "smolvlm": 2048, "library/smolvlm:latest": 2048}
        assert {name: explained(proxy, CAPITAL, model=name)["budget"]["context"] for name in contexts} == contexts


class TestOllama(RealWeights):
    ENGINE = ("ollama", "smolvlm")

    def test_no_image_is_dropped_that_fits(self, engine, proxy):
        """Directly, three images are reckoned at 2,304 tokens, and the first is dropped."""
        question = user(*[image_part(PICTURE)] * 3, "How many?")
        direct, proxied = (prompt_tokens(side.chat(question, max_tokens=1)) for side in (engine, proxy))
        assert direct < 3 * 64 < proxied

    def test_a_long_history_is_truncated_silently_when_sent_directly(self, engine):
        assert prompt_tokens(engine.chat(user(TOO_LONG), assistant(), CAPITAL, max_tokens=1)) < 50

    def test_a_completion_that_is_too_long_is_refused(self, proxy):
        response = proxy.post("/v1/completions", json={"model": proxy.model, "prompt": TOO_LONG})
        assert error_of(response)[:2] == (400, "context_length_exceeded")

    @pytest.mark.parametrize("fields", [{}, {"encoding_format": "base64"}, {"dimensions": 8}])
    def test_embeddings(self, compare, fields):
        compare(lambda side: twice(side.post, "/v1/embeddings", input="Oslo", **fields), shows='"embedding"')

    def test_a_text_that_is_too_long_to_embed_is_refused(self, proxy):
        response = proxy.post("/v1/embeddings", json={"model": proxy.model, "input": TOO_LONG})
        assert error_of(response)[:2] == (400, "context_length_exceeded")

    def test_max_completion_tokens_is_obeyed(self, proxy):
        assert proxy.chat(CAPITAL, max_completion_tokens=2, temperature=0).json()["usage"]["completion_tokens"] == 2

    def test_a_typed_marker_is_text(self, engine, proxy):
        question = user("What does [img-0] mean?")
        assert engine.chat(question, max_tokens=1).status_code == 500
        response = proxy.chat(question, max_tokens=1)
        assert (response.status_code, fixes_of(response)) == (200, {"token_defused"})

    def test_a_setting_of_the_wrong_type_is_the_clients_fault(self, compare):
        compare(lambda side: chat(side, CAPITAL, temperature="warm"), status=400)

    def test_text_is_counted_with_the_models_vocabulary(self, engine, proxy):
        question = user(f"{AWKWARD_TEXT} It's 12345 o'clock.\n\n" * 9)
        budget = explained(proxy, question)["budget"]
        assert (budget["text"], budget["text_is_counted"]) == (prompt_tokens(engine.chat(question, max_tokens=1)), True)


@pytest.mark.matrix
class TestOllamaAgent:
    """The model `agent` has a template with tools and reasoning, and cannot see."""

    ENGINE = ("ollama", "smolvlm")

    @pytest.fixture(autouse=True)
    def _agent(self, engine, proxy):
        engine.model = proxy.model = "agent"

    def test_reasoning(self, compare, stream):
        compare(lambda side: greedy(side, CAPITAL, stream=stream), shows='"reasoning": "')

    def test_reasoning_turned_off(self, compare, proxy):
        compare(lambda side: greedy(side, CAPITAL, reasoning_effort="none"), shows="Paris")
        request = {"model": "agent", "messages": [CAPITAL], "max_tokens": 4, "thinking": {"type": "disabled"}}
        assert [block["type"] for block in proxy.post("/v1/messages", json=request).json()["content"]] == ["text"]

    @pytest.mark.parametrize("effort", ["minimal", "xhigh"])
    def test_an_effort_beyond_ollamas_scale_gets_the_nearest(self, proxy, effort):
        response = proxy.chat(CAPITAL, reasoning_effort=effort, max_tokens=1)
        assert (response.status_code, fixes_of(response)) == (200, {"field_renamed"})

    def test_tool_call(self, compare, stream):
        """A schema makes the model write the call."""
        schema = {"const": {"name": "get_weather", "arguments": {"city": "Oslo"}}}
        wanted = {"type": "json_schema", "json_schema": {"name": "call", "schema": schema}}
        fields = {"tools": TOOLS, "response_format": wanted, "reasoning_effort": "none", "temperature": 0}
        compare(lambda side: twice(chat, side, CAPITAL, stream=stream, **fields), shows='"finish_reason": "tool_calls"')

    @pytest.mark.parametrize("content", [None, "Let me see."])
    def test_tool_history(self, compare, content):
        called = {"role": "assistant", "content": content, "reasoning": "Hm.", "tool_calls": [PAST_CALL]}
        history = [CAPITAL, called, said("tool", "Rain.", tool_call_id="call_1")]
        compare(lambda side: greedy(side, *history, tools=TOOLS, reasoning_effort="none"), shows='"logprob"')

    def test_a_model_that_cannot_see_does_not_answer_about_an_image(self, engine, proxy):
        assert engine.chat(COLOUR_OF_PICTURE, max_tokens=1).status_code == 200
        assert error_of(proxy.chat(COLOUR_OF_PICTURE))[:2] == (400, "too_many_images")
        assert "image_evicted" in fixes_of(proxy.chat(COLOUR_OF_PICTURE, assistant(), CAPITAL, max_tokens=1))
