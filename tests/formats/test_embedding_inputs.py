"""An image's data URL in place of a text is an image."""

import pytest

from proxy.core.conversation import Route
from tests.support import files
from tests.support.requests import data_url, image_part, picture_url, user

RED, BLUE = picture_url(64, 64), picture_url(64, 64, "blue")


@pytest.mark.parametrize("route", [Route.EMBEDDINGS, Route.POOLING, Route.CLASSIFY])
@pytest.mark.parametrize("given", [RED, [RED]], ids=["alone", "in a list"])
def test_it_is_sent_as_an_image_in_a_message(sanitizer_for, route, given):
    sanitizer = sanitizer_for()
    assert sanitizer.sanitize({"input": given, "dimensions": 8}, route).fixes == {"part_normalized"}
    assert sanitizer.last == {"messages": [user(image_part(RED))], "dimensions": 8}


def test_each_of_several_gets_a_vector_of_its_own(start):
    proxy, engine = start()
    large = data_url(files.incompressible_png())  # The server takes this one out of the body while it arrives.
    assert proxy.post("/v1/embeddings", json={"model": "alias", "input": [large, BLUE]}).status_code == 200
    assert engine.last["messages"] == [[user(image_part(large))], [user(image_part(BLUE))]]


def test_a_text_that_only_quotes_one_stays_text(sanitizer_for):
    sanitizer, body = sanitizer_for(), {"input": [f"{RED} is a logo", f"![logo]({RED})"]}
    assert (sanitizer.sanitize(body, Route.EMBEDDINGS).fixes, sanitizer.last) == (set(), body)


@pytest.mark.parametrize(
    ("given", "code"), [([RED, "a cat"], "invalid_request"), ([RED, "data:image/png;base64,AAAA"], "invalid_media")]
)
def test_a_refusal_names_the_input(sanitizer_for, given, code):
    assert sanitizer_for().sanitize({"input": given}, Route.EMBEDDINGS).refusal == (400, code, "input[1]")


def test_a_document_to_rerank_can_be_one(sanitizer_for):
    sanitizer = sanitizer_for()
    assert sanitizer.sanitize({"query": "red", "documents": ["a rose", RED]}, Route.RERANK).accepted
    assert sanitizer.last["documents"] == ["a rose", {"content": [image_part(RED)]}]


def test_sglang_gets_it_in_its_own_forms(sanitizer_for):
    sanitizer = sanitizer_for(kind="sglang")
    sanitizer.sanitize({"input": [RED, BLUE]}, Route.EMBEDDINGS)
    sanitizer.sanitize({"query": "red", "documents": [RED]}, Route.RERANK_V1)
    assert sanitizer.bodies == [
        {"input": [{"image": RED}, {"image": BLUE}]},
        {"query": "red", "documents": [[image_part(RED)]]},
    ]
    conversation = [user("First"), user(image_part(RED))]
    assert sanitizer.sanitize({"messages": conversation}, Route.EMBEDDINGS).refusal == (400, "invalid_request", "input")
