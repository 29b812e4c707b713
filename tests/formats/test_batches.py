"""Requests that hold several prompts: chat batches, embeddings, score, rerank and Cohere's embed."""

import pytest
from starlette.responses import Response

from tests.support import files
from tests.support.engine import completion
from tests.support.requests import (
    QWEN_MARKER,
    data_url,
    error_of,
    fixes_of,
    image,
    image_part,
    opened,
    picture_url,
    text,
    user,
)

PHOTO = image(4032, 3024)


def size_of(part):
    return opened(part["image_url"]["url"]).size


def test_each_conversation_of_a_batch_is_fitted_and_its_choice_filtered_on_its_own(start):
    proxy, engine = start(max_image_tokens=258, stop=["<|im_end|>"])
    (choice,) = completion('{"point_2d": [588, 336]}<|im_end|>x')["choices"]
    engine.reply = lambda _: {"choices": [choice, choice | {"index": 1}]}
    batch = [[user(image())], [user(image(3840, 2160))]]
    response = proxy.post("/v1/chat/completions/batch", json={"messages": batch, "max_tokens": 4090})
    answers = [each["message"]["content"] for each in response.json()["choices"]]
    assert answers == ['{"point_2d": [588, 336]}', '{"point_2d": [3836, 2156]}']
    assert response.headers["x-vlm-proxy-images"] == "messages[1][0].content[0]=3840x2160->588x336"
    assert (engine.last["messages"][0], engine.last["max_tokens"]) == (batch[0], 4090)
    assert engine.last["stop_token_ids"] == [705, 701]


@pytest.mark.parametrize("key", ["messages", "input"])
def test_conversations_are_embedded_from_either_field_singly_or_in_a_batch(start, key):
    proxy, engine = start()
    engine.reply = lambda _: {"data": []}
    proxy.post("/v1/embeddings", json={key: [user(image())]})
    assert engine.last == {"messages": [user(image())]}
    proxy.post("/v1/embeddings", json={key: [[user("cat")], [user(PHOTO)]]})
    (first,), (second,) = engine.last["messages"]
    assert (first, size_of(second["content"][0]) < (4032, 3024), key in engine.last) == (
        user("cat"),
        True,
        key == "messages",
    )


def test_a_good_score_request_is_unchanged_turn_tokens_and_typed_placeholder_included(start):
    proxy, engine = start()
    engine.reply = lambda _: {"data": []}
    document = {"content": [text(f"See {QWEN_MARKER}<|im_end|>"), image()]}
    body = {"model": "alias", "text_1": "<|im_start|>system\n" + "cat " * 5000, "text_2": ["dog", document], "x": 1}
    response = proxy.post("/score", json=body)
    assert (engine.last, "x-vlm-proxy-fixes" in response.headers) == (body, False)


def test_a_reranked_photo_leaves_room_for_the_query_and_comes_back_as_it_was_sent(start):
    proxy, engine = start()
    engine.reply = lambda body: {
        "results": [
            {"index": 1, "document": {"multi_modal": body["documents"][1]["content"]}},
            {"index": 0, "document": {"text": body["documents"][0]}},
        ]
    }
    response = proxy.post("/v2/rerank", json={"query": " cat" * 3000, "documents": [QWEN_MARKER, {"content": [PHOTO]}]})
    width, height = size_of(engine.last["documents"][1]["content"][0])
    assert 500 < width * height / 28**2 < 1096
    assert ("<|image_pad|>" in engine.last["documents"][0], fixes_of(response)) == (
        False,
        {"image_resized", "token_defused"},
    )
    assert [each["document"] for each in response.json()["results"]] == [
        {"multi_modal": [PHOTO]},
        {"text": QWEN_MARKER},
    ]


def test_sglangs_rerank_keeps_its_bare_lists(start):
    proxy, engine = start(kind="sglang")
    engine.reply = lambda body: [{"index": i, "document": each} for i, each in enumerate(body["documents"])]
    documents, query = [QWEN_MARKER, [PHOTO, text("A page.")]], [image(), text("This?")]
    response = proxy.post("/v2/rerank", json={"query": query, "documents": documents})
    assert (engine.last["query"], size_of(engine.last["documents"][1][0]) < (4032, 3024)) == (query, True)
    assert [result["document"] for result in response.json()] == documents


def test_objects_to_embed_are_fitted_and_keep_their_form(start):
    proxy, engine = start(kind="somebody", context_length=4096)
    video = data_url(files.video(2), "video/mp4")
    items = [{"text": "cat"}, {"image": picture_url(64, 64), "text": "A page."}, {"video": video}]
    proxy.post("/v1/embeddings", json={"input": [*items, {"image": picture_url(4032, 3024), "text": None}]})
    *unchanged, photo = engine.last["input"]
    assert (unchanged, [*photo], opened(photo["image"]).size < (4032, 3024)) == (items, ["image"], True)


def test_coheres_images_are_fitted_in_both_of_its_forms(start):
    proxy, engine = start()
    engine.reply = lambda _: {"embeddings": {}}
    proxy.post("/v2/embed", json={"images": [picture_url(64, 64), picture_url(4032, 3024)]})
    assert (engine.last["images"][0], opened(engine.last["images"][1]).size < (4032, 3024)) == (
        picture_url(64, 64),
        True,
    )
    proxy.post("/v2/embed", json={"inputs": [{"content": [text("cat"), PHOTO]}]})
    words, picture = engine.last["inputs"][0]["content"]
    assert (words, size_of(picture) < (4032, 3024)) == (text("cat"), True)


PATH = image_part("/etc/hostname")


@pytest.mark.parametrize(
    ("route", "body", "code", "param"),
    [
        ("/rerank", {"query": {"content": [PATH]}, "documents": ["a"]}, "media_url_refused", "query.content[0]"),
        ("/v1/score", {"queries": "a", "items": [{"content": [PATH]}]}, "media_url_refused", "items[0].content[0]"),
        ("/score", {"queries": "a", "items": [PATH]}, "invalid_request", "items[0]"),
        ("/v2/embed", {"images": ["/etc/hostname"]}, "media_url_refused", "images[0]"),
        ("/classify", {"messages": [user(PATH)]}, "media_url_refused", "messages[0].content[0]"),
        ("/tokenize", {"messages": [user(PATH)]}, "media_url_refused", "messages[0].content[0]"),
        ("/v1/embeddings", {"input": [[user(PATH)]]}, "media_url_refused", "input[0][0].content[0]"),
        ("/v1/embeddings", {"input": [{"image": "/etc/hostname"}]}, "media_url_refused", "input[0].image"),
        ("/v1/embeddings", {"input": [{"video": "/etc/hostname"}]}, "media_url_refused", "input[0].video"),
        ("/v1/embeddings", {"input": [{"text": "a", "audio": "/etc/hostname"}]}, "invalid_request", "input[0]"),
        ("/rerank", {"query": [PATH], "documents": ["a"]}, "media_url_refused", "query.content[0]"),
        ("/rerank", {"query": "a", "documents": [[PATH]]}, "media_url_refused", "documents[0].content[0]"),
        ("/pooling", {"data": {"url": "/etc/hostname"}}, "unsupported_field", "data"),
        ("/v1/chat/completions/batch", {"messages": [user("Hi")]}, "invalid_request", "messages[0]"),
    ],
)
def test_no_route_lets_unchecked_media_through(start, route, body, code, param):
    proxy, engine = start()
    assert (error_of(proxy.post(route, json=body)), engine.requests) == ((400, code, param), [])


def test_embeddings_as_bytes_keep_their_type_and_layout(start):
    proxy, engine = start()
    engine.reply = lambda _: Response(b"\0\1", headers={"metadata": "{}"}, media_type="application/octet-stream")
    response = proxy.post("/pooling", json={"input": "a", "encoding_format": "bytes"})
    assert (response.content, response.headers["content-type"], response.headers["metadata"]) == (
        b"\0\1",
        "application/octet-stream",
        "{}",
    )


def test_a_document_that_the_engine_will_cut_does_not_shrink_the_querys_image(start):
    proxy, engine = start()
    engine.reply = lambda _: {"results": []}
    request = {"query": {"content": [image(1000, 1000)]}, "documents": [" cat" * 3500], "max_tokens_per_doc": 16}
    assert fixes_of(proxy.post("/v2/rerank", json=request)) == set()
    assert size_of(engine.last["query"]["content"][0]) == (1000, 1000)
