"""What the clients of llama.cpp and Ollama send, and what a server of unknown kind is sent."""

import pytest

from tests.support.requests import (
    assistant,
    error_of,
    fixes_of,
    image,
    images_in,
    outline,
    picture_url,
    said,
    sizes_in,
    user,
)

SMALL, LARGE = (picture_url(side, side).partition(",")[2] for side in (56, 1400))


@pytest.mark.parametrize(("kind", "formats"), [("vllm", ["WEBP", "GIF"]), ("unknown", ["JPEG", "PNG"])])
def test_a_server_of_unknown_kind_gets_only_jpeg_and_png(start, kind, formats):
    proxy, engine = start(kind=kind)
    proxy.chat(user(image(kind="WEBP"), "Look."), assistant(), user(image(kind="GIF"), "And this?"))
    assert [picture.format for picture in images_in(engine.last)] == formats


@pytest.mark.parametrize("limit", [0, -1])
def test_a_limit_below_one_is_passed_on_only_where_it_has_a_meaning(start, limit):
    proxy, engine = start(kind="unknown", defaults={"max_tokens": 5})
    assert fixes_of(proxy.chat(user("Hi"), max_tokens=limit)) == set()
    assert engine.last["max_tokens"] == limit
    assert error_of(proxy.chat(user("Hi"), max_tokens=-3)) == (400, "invalid_request", "max_tokens")
    proxy, engine = start()
    assert error_of(proxy.chat(user("Hi"), max_tokens=limit)) == (400, "invalid_request", "max_tokens")


def test_images_listed_on_a_message_become_its_parts(start):
    proxy, engine = start()
    for content, expected in [
        ("Which?", "@@Which?"),
        ("A [img] B [img] C [img]", "A @ B @ C [img]"),
        ([{"type": "text", "text": "Which?"}], "@@Which?"),
        (None, "@@"),
    ]:
        response = proxy.chat({"role": "user", "content": content, "images": [SMALL, LARGE]})
        assert fixes_of(response) == {"part_normalized"}
        [sent] = engine.last["messages"]
        assert (outline(sent), "images" in sent) == (expected, False)
        assert sizes_in(engine.last) == [(56, 56), (1400, 1400)]

    assert proxy.chat(said("user", "Which?", images=[image(), picture_url(56, 56)])).status_code == 200
    assert sizes_in(engine.last) == [(64, 64), (56, 56)]
    assert fixes_of(proxy.chat(said("user", "Hi", images=[]))) == set()
    assert error_of(proxy.chat(said("user", "Hi", images=SMALL))) == (400, "invalid_request", "messages[0].images")
    for bad in ("bm8gaW1hZ2U=", "/etc/hostname", 7):
        status, _, param = error_of(proxy.chat(said("user", "Hi", images=[SMALL, bad])))
        assert (status, param.removesuffix(".image")) == (400, "messages[0].images[1]")
