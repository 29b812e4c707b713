import pytest

from tests.support.requests import assistant, image, user


def explained(client, *messages):
    return client.post("/proxy/explain", json={"model": "alias", "messages": list(messages)}).json()


@pytest.mark.parametrize(
    ("flags", "part", "cause"),
    [
        ({}, image(2800, 2800), "The images ask for 10,002 tokens. The context has 4,096, of which"),
        ({"max_image_tokens": 100}, image(560, 560), "One image may cost 100 tokens (--max-image-tokens)."),
        ({}, image(1120, 1120, max_pixels=200_000), "The request asks for another resolution."),
        ({"shrink_low_detail": True}, image(1120, 1120, detail="low"), "The request asks for low detail"),
        ({}, image(1200, 4), "The model does not take an image of this size or shape."),
    ],
    ids=["context", "cap", "hint", "low detail", "shape"],
)
def test_a_new_size_is_put_down_to_its_own_cause(start, flags, part, cause):
    report = explained(start(**flags)[0], user(part))
    (fix,) = [fix for fix in report["fixes"] if fix["code"] == "image_resized"]
    assert fix["reason"].startswith(cause)
    assert f"1 image is resized. {fix['reason']}" in report["summary"]


def test_alike_changes_are_counted_and_an_untouched_request_has_nothing_to_say(start):
    client, _ = start(max_images=1)
    report = explained(client, user(image(), image(), "Old"), assistant(), user(image(), "New"))
    assert report["summary"] == ["2 older images are left out. A prompt may hold 1 image(s)."]
    assert explained(client, user(image(), "Hello"))["summary"] == []


def test_a_lowered_limit_and_dropped_fields_are_named(start):
    parts = [image() | {"uuid": name} for name in "ab"]
    body = {"model": "alias", "messages": [user(*parts)], "max_tokens": 9000, "chat_template": "{{ messages }}"}
    report = start()[0].post("/proxy/explain", json=body).json()
    assert report["summary"] == [
        f"1 limit on the answer is lowered. max_tokens: 9000 to {report['request']['max_tokens']}, "
        "what the context has left.",
        "1 field is dropped. chat_template: see --allow-client-template.",
        "2 fields are dropped. It is a cache key that all clients share.",
    ]
