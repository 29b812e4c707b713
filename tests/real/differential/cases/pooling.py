"""The retrieval routes of vLLM's pooling models. Each form of input is sent with a picture that fits, and a photo."""

import json
from array import array

import pytest

from tests.real.differential.cases.inputs import AWKWARD_TEXT, LONG_TEXT, PICTURE
from tests.support.requests import image_part, text, user

TEXT_INPUTS = {
    "string": {"input": AWKWARD_TEXT},
    "strings": {"input": ["One", "Two and three"]},
    "token ids": {"input": [500, 600]},
    "lists of token ids": {"input": [[500, 600], [700]]},
    "truncated": {"input": LONG_TEXT * 4, "truncate_prompt_tokens": 50},
    "messages": {"messages": [user("A cat.")], "add_generation_prompt": True},
    "truncated messages": {"messages": [user(LONG_TEXT * 4)], "truncate_prompt_tokens": -1},
}
SCORE_FIELDS = [("text_1", "text_2"), ("data_1", "data_2"), ("queries", "documents"), ("queries", "items")]


def conversation(url):
    return [user(image_part(url), "Describe it.")]


def document(url):
    return {"content": [image_part(url), text("A page.")]}


class WithImages:
    """Gives a case the URL of each of the two images in turn."""

    @pytest.fixture(params=["picture", "photo"])
    def url(self, request):
        return lambda side: side.photo if request.param == "photo" else PICTURE


class Pooling(WithImages):
    """What every pooling model has."""

    @pytest.mark.parametrize("form", TEXT_INPUTS)
    def test_pooling_text(self, compare, form):
        compare(lambda side: side.post("/pooling", **TEXT_INPUTS[form]), shows='"data"')

    def test_pooling_image(self, compare, url):
        compare(lambda side: side.post("/pooling", messages=conversation(url(side))), shows="<|image_pad|>")

    @pytest.mark.parametrize("path", ["/score", "/v1/score"])
    def test_score_text(self, compare, path):
        compare(lambda side: side.post(path, text_1="A cat.", text_2=["A dog.", AWKWARD_TEXT]), shows='"score"')

    @pytest.mark.parametrize(("first", "second"), SCORE_FIELDS)
    def test_score_image(self, compare, url, first, second):
        compare(
            lambda side: side.post("/v1/score", **{first: "A cat.", second: [document(url(side)), "A dog."]}),
            shows="<|image_pad|>",
        )

    @pytest.mark.parametrize("path", ["/rerank", "/v1/rerank", "/v2/rerank"])
    def test_rerank_text(self, compare, path):
        compare(lambda side: side.post(path, query="A cat.", documents=["A dog."]), shows="relevance_score")

    @pytest.mark.parametrize("path", ["/rerank", "/v1/rerank", "/v2/rerank"])
    def test_rerank_image(self, compare, url, path):
        compare(lambda side: side.post(path, query="A cat.", documents=[document(url(side))]), shows="<|image_pad|>")

    def test_rerank_by_an_image(self, compare, url):
        compare(
            lambda side: side.post("/rerank", query=document(url(side)), documents=["A dog."]), shows="<|image_pad|>"
        )


class Embeddings(Pooling):
    """For an embedding model."""

    @pytest.mark.parametrize("form", TEXT_INPUTS)
    def test_embeddings_text(self, compare, form):
        compare(lambda side: side.post("/v1/embeddings", **TEXT_INPUTS[form]), shows='"embedding"')

    def test_embeddings_in_base64(self, compare):
        """The official client asks for this encoding by itself, and decodes it."""
        compare(lambda side: side.openai.embeddings.create(model=side.model, input=["One", "Two"]).to_dict())

    def test_embeddings_as_bytes(self, compare):
        def case(side):
            reply = side.openai.embeddings.with_raw_response.create(
                model=side.model, input="One", encoding_format="bytes"
            )
            layout = json.loads(reply.headers.get("metadata", "null"))
            return [reply.headers["content-type"], layout, array("f", reply.content).tolist()]

        compare(case, shows='"shape"')

    @pytest.mark.parametrize("field", ["messages", "input"])
    def test_embeddings_conversation(self, compare, url, field):
        compare(lambda side: side.post("/v1/embeddings", **{field: conversation(url(side))}), shows="<|image_pad|>")

    @pytest.mark.parametrize("field", ["messages", "input"])
    def test_embeddings_batch_of_conversations(self, compare, url, field):
        compare(
            lambda side: side.post("/v1/embeddings", **{field: [[user("A cat.")], conversation(url(side))]}),
            shows='"index": 1',
        )

    def test_embeddings_of_a_data_url_are_those_of_the_image(self, engine, proxy):
        direct = engine.post("/v1/embeddings", json={"messages": [user(image_part(PICTURE))]}).json()
        proxied = proxy.post("/v1/embeddings", json={"input": PICTURE}).json()
        assert proxied["data"][0]["embedding"] == pytest.approx(direct["data"][0]["embedding"], abs=1e-4)

    def test_cohere_embed_texts(self, compare):
        compare(lambda side: side.post("/v2/embed", texts=["One", AWKWARD_TEXT]), shows='"float"')

    def test_cohere_embed_truncates_by_default(self, compare):
        compare(lambda side: side.post("/v2/embed", texts=[LONG_TEXT * 4]), shows='"float"')

    def test_cohere_embed_images(self, compare, url):
        compare(lambda side: side.post("/v2/embed", images=[url(side)]), shows="<|image_pad|>")

    def test_cohere_embed_inputs(self, compare, url):
        compare(lambda side: side.post("/v2/embed", inputs=[document(url(side))]), shows="<|image_pad|>")


class Classification(Pooling):
    """For a classifier with one label, which scores a query and a document in one prompt."""

    @pytest.mark.parametrize("form", TEXT_INPUTS)
    def test_classify_text(self, compare, form):
        compare(lambda side: side.post("/classify", **TEXT_INPUTS[form]), shows='"probs"')

    def test_classify_image(self, compare, url):
        compare(lambda side: side.post("/classify", messages=conversation(url(side))), shows="<|image_pad|>")
