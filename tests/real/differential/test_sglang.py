"""The corpus on SGLang 1.0.1, with a reasoning parser and a tool parser."""

import pytest

from tests.real.conftest import BED
from tests.real.differential import calls
from tests.real.differential.cases import chat, pooling, service
from tests.real.differential.cases.chat import PAST_CALL, QUESTION, TOOLS
from tests.real.differential.cases.inputs import AWKWARD_TEXT, PICTURE
from tests.support.requests import assistant, error_of, fixes_of, image, image_part, said, text, user


@pytest.mark.matrix
class TestSglang(chat.Chat, chat.SeveralImages, chat.Reasoning, chat.Tools, chat.CurrentChat, service.Service):
    ENGINE = (
        *("sglang", "qwen_agent", "--context-length", "1100"),
        *("--tool-call-parser", "qwen", "--reasoning-parser", "qwen3"),
    )

    def test_tokenizer(self, compare):
        compare(lambda side: side.post("/tokenize", prompt=AWKWARD_TEXT), shows='"count"')
        compare(lambda side: side.post("/detokenize", tokens=[500, 600]), shows='"text"')

    @pytest.mark.parametrize("path", ["/model_info", "/get_model_info"])
    def test_the_model_is_described_without_its_folder(self, engine, proxy, path):
        paths = {"model_path": "qwen_agent", "tokenizer_path": "qwen_agent"}
        assert proxy.get(path).json() == engine.get(path).json() | paths

    def test_chat_image_in_a_tool_result(self, compare):
        called = {"role": "assistant", "content": None, "tool_calls": [PAST_CALL]}
        result = said("tool", "The map:", image_part(PICTURE), tool_call_id="call_1")
        compare(lambda side: calls.chat(side, QUESTION, called, result, tools=TOOLS), shows="The map:")

    def test_chat_prefill(self, compare, stream):
        fields = {"continue_final_message": True, "stream": stream}
        compare(lambda side: calls.chat(side, QUESTION, assistant("Well,"), **fields), shows='Well,"')

    def test_messages_and_responses_give_the_same_answer(self, compare):
        """The proxy serves both through the chat route, so their envelopes are its own rather than the engine's."""

        def case(side):
            anthropic, openai = calls.message(side, QUESTION), calls.respond(side, "What colour?", temperature=1)
            return anthropic["content"][1]["text"], anthropic["stop_reason"], openai["output"][1]["content"][0]["text"]

        compare(case, shows="It is red.")

    def test_a_stream_of_messages_opens_with_the_true_size_of_its_prompt(self, compare):
        def case(side):
            return calls.message(side, user({"type": "text", "text": AWKWARD_TEXT}), stream=True)["usage_at_start"]

        compare(case, shows="input_tokens")

    def test_the_image_cost_is_predicted(self, proxy):
        question = user(image(700, 500), "What colour?")
        budget = proxy.post("/proxy/explain", json={"model": proxy.model, "messages": [question]}).json()["budget"]
        assert budget["text"] + budget["images"] == proxy.chat(question, max_tokens=1).json()["usage"]["prompt_tokens"]

    def test_its_overflow_errors_teach_the_context(self, proxy_with, stream):
        def misled():
            return proxy_with("--context-length", 8000)

        photo = misled().chat(user(image(1600, 1200), "What colour?"), max_tokens=4, stream=stream)
        assert (photo.status_code, "image_resized" in fixes_of(photo)) == (200, True)
        assert "max_tokens_clamped" in fixes_of(misled().chat(user("a " * 600), max_tokens=600, stream=stream))
        assert error_of(misled().chat(user("a " * 1200), stream=stream))[:2] == (400, "context_length_exceeded")


@pytest.mark.matrix
class TestSglangEmbeddings(pooling.WithImages):
    ENGINE = ("sglang", "qwen", "--context-length", "1100", "--is-embedding")

    @pytest.mark.parametrize("form", ["string", "strings", "token ids", "lists of token ids"])
    def test_text(self, compare, form):
        compare(lambda side: side.post("/v1/embeddings", **pooling.TEXT_INPUTS[form]), shows='"embedding"')

    def test_image(self, compare, url):
        compare(lambda side: side.post("/v1/embeddings", input=[{"image": url(side)}]), shows="<|image_pad|>")

    def test_texts_and_images(self, compare, url):
        def case(side):
            return side.post("/v1/embeddings", input=[{"text": "A cat."}, {"text": "A page.", "image": url(side)}])

        compare(case, shows="<|image_pad|>")

    @pytest.mark.parametrize("body", [{"input": PICTURE}, {"messages": [user(image_part(PICTURE))]}], ids=list)
    def test_an_image_in_another_form_gets_the_same_vector(self, engine, proxy, body):
        direct = engine.post("/v1/embeddings", json={"input": [{"image": PICTURE}]})
        assert proxy.post("/v1/embeddings", json=body).json()["data"] == direct.json()["data"]


@pytest.mark.matrix
class TestSglangReranker(pooling.WithImages):
    """The scripted model has no probabilities, so every score is zero. The prompts show what would be scored."""

    ENGINE = ("sglang", "qwen", "--context-length", "1100", "--chat-template", BED / "reranker.jinja")

    @pytest.fixture(autouse=True)
    def _probed(self, proxy):
        """This template drops the words by which the proxy's own probes are told from a case's prompts."""
        proxy.post("/v1/rerank", json={"query": "A cat.", "documents": [[image_part(PICTURE)]]}).raise_for_status()

    @staticmethod
    def reranked(side, query, *documents):
        """SGLang fills a repeated part with its defaults, which the proxy does not when it restores the client's."""
        results = side.post("/v1/rerank", query=query, documents=documents)
        for result in results:
            if isinstance(result["document"], list):
                result["document"] = [part.get("text") or part["image_url"]["url"] for part in result["document"]]
        return results

    def test_text(self, compare):
        compare(lambda side: self.reranked(side, "A cat.", "A dog.", AWKWARD_TEXT), shows='"score"')

    def test_image(self, compare, url):
        def case(side):
            return self.reranked(side, "A cat.", [image_part(url(side)), text("A page.")], "A dog.")

        compare(case, shows="<|image_pad|>")

    def test_by_an_image(self, compare, url):
        compare(lambda side: self.reranked(side, [image_part(url(side)), text("This.")], "A dog."), shows="image_pad")
