"""The `vlm_proxy` field, which no engine may get."""

import pytest

from tests.support import files
from tests.support.requests import data_url, error_of, fixes_of, image, image_part, message_of, user

CHAT = {"messages": [user("Hi")], "max_tokens": 5}
BODIES = {
    "/v1/chat/completions": CHAT,
    "/v1/chat/completions/batch": {"messages": [[user("Hi")]]},
    "/v1/completions": {"prompt": "Hi"},
    "/v1/responses": {"input": "Hi"},
    "/v1/messages": CHAT,
    "/v1/embeddings": {"input": "Hi"},
    "/score": {"text_1": "a", "text_2": "b"},
    "/v2/embed": {"texts": ["a"]},
}


@pytest.mark.parametrize("observe_only", [False, True])
def test_the_field_never_reaches_the_engine(start, observe_only):
    proxy, engine = start(observe_only=observe_only)
    paths = [path for path in BODIES if not (observe_only and path == "/v1/messages")]  # The engine has no such route.
    for path in paths:
        for options in ({"split": "off"}, None):
            proxy.post(path, json={"model": "alias", **BODIES[path], "vlm_proxy": options})
    assert [("vlm_proxy" in body, body["model"]) for body in engine.requests] == [(False, "alias")] * 2 * len(paths)


def test_it_is_dropped_from_a_form_that_is_passed_on(start):
    proxy, engine = start(allow_route=["/v1/audio/transcriptions"])
    options = {"model": "alias", "file": b"sound", "extra_body": {"vlm_proxy": {"split": "pages", "pages": "2"}}}
    response = proxy.openai.audio.transcriptions.with_raw_response.create(**options)
    assert (fixes_of(response), b"vlm_proxy" in engine.raw[0], b"sound" in engine.raw[0]) == (
        {"field_dropped"},
        False,
        True,
    )


def test_observe_only_says_that_it_would_split(start):
    proxy, engine = start(observe_only=True)
    response = proxy.chat(user(image_part(data_url(files.pdf("red", "blue")))), vlm_proxy={"split": "pages"})
    assert "document_split" in response.headers["x-vlm-proxy-would-fix"]
    assert (fixes_of(response), len(engine.requests)) == ({"field_dropped"}, 1)


def test_a_route_without_one_answer_to_join_refuses_to_split(start):
    proxy, _ = start()
    for path in BODIES.keys() - {"/v1/chat/completions", "/v1/responses", "/v1/messages"}:
        response = proxy.post(path, json={"model": "alias", **BODIES[path], "vlm_proxy": {"split": "pages"}})
        assert error_of(response) == (400, "unsupported_field", "vlm_proxy.split"), path


def test_a_wrong_option_is_named(start):
    proxy, engine = start()
    wrong = [
        ("pages", "vlm_proxy", "Expected an object"),
        ({"page": 1}, "vlm_proxy.page", "The options are split, pages, check, slices and coordinates"),
        *(({"split": value}, "vlm_proxy.split", '"pages" or "off"') for value in (True, "page", [])),
        *(({"pages": value}, "vlm_proxy.pages", "such as") for value in ("", "a", "-3", "1-2-3", "1,", True, [1], 1.5)),
        ({"pages": "0-3"}, "vlm_proxy.pages", "numbered from 1"),
        ({"pages": "5-3"}, "vlm_proxy.pages", "ends before it begins"),
        ({"pages": "2"}, "vlm_proxy.pages", "neither a PDF nor a multi-page TIFF"),
    ]
    for options, param, words in wrong:
        response = proxy.chat(user(image()), vlm_proxy=options)
        assert (error_of(response), words in message_of(response)) == ((400, "invalid_request", param), True), options
    assert engine.requests == []
