import base64
from urllib.parse import quote

from tests.support import files
from tests.support.requests import (
    data_url,
    image,
    image_part,
    text,
    user,
)

PNG = files.noise("PNG")
B64 = base64.b64encode(PNG).decode()
URL = data_url(PNG)

SPELLINGS = {
    "parameters": image_part(f"data:image/png;charset=utf-8;name=a.png;base64,{B64}"),
    "odd case": image_part(f"DATA:Image/PNG;BASE64,{B64}"),
    "wrong type": image_part(f"data:image/jpeg;base64,{B64}"),
    "no type": image_part(f"data:;base64,{B64}"),
    "no base64 label": image_part(f"data:image/png,{B64}"),
    "percent-encoded bytes": image_part(f"data:image/png,{quote(PNG)}"),
    "percent-encoded base64": image_part(f"data:image/png;base64,{quote(B64, safe='')}"),
    "no prefix": image_part(B64),
    "prefix twice": image_part(f"data:image/jpeg;base64,{URL}"),
    "line breaks": image_part("data:image/png;base64," + base64.encodebytes(PNG).decode().replace("\n", "\r\n")),
    "spaces around": image_part(f" data:image/png;base64, {B64}\n"),
    "url-safe, unpadded": image_part("data:image/png;base64," + base64.urlsafe_b64encode(PNG).decode().rstrip("=")),
    "repr of the payload": image_part(f"data:image/png;base64,{base64.encodebytes(PNG)}"),
    "repr of the whole": image_part(str(URL.encode())),
    "image_url as a string": {"type": "image_url", "image_url": URL},
    "no part type": {"image_url": {"url": URL}},
    "responses": {"type": "input_image", "image_url": URL, "file_id": None},
    "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": B64}},
    "anthropic url": {"type": "image", "source": {"type": "url", "url": URL}},
    "qwen": {"type": "image", "image": URL},
    "mcp": {"type": "image", "data": B64, "mimeType": "image/png"},
    "lmdeploy data": {"type": "image_url", "image_url": {"data": URL}},
    "file": {"type": "file", "file": {"filename": "a.png", "file_data": URL}},
    "a second source": {"type": "image_url", "image_url": {"url": URL}, "video_url": {"url": "/etc/hosts"}},
}


def test_every_spelling_leaves_in_the_canonical_form(sanitizer_for, subtests):
    sanitizer = sanitizer_for()
    assert set("+/=") <= set(B64)
    for name, part in SPELLINGS.items():
        with subtests.test(name):
            assert sanitizer.chat(user(part)).fixes == {"part_normalized"}
            assert sanitizer.last["messages"] == [user(image_part(URL))]


def test_bare_jpeg_base64_is_not_taken_for_a_path(sanitizer_for):
    sanitizer = sanitizer_for()
    bare = image()["image_url"]["url"].partition(",")[2]
    assert bare.startswith("/9j/")
    sanitizer.chat(user(image_part(bare)))
    assert sanitizer.last["messages"] == [user(image())]


def test_text_parts_of_other_apis_become_text(sanitizer_for):
    sanitizer = sanitizer_for()
    sanitizer.chat({"role": "user", "content": ["a", {"text": "b"}, {"type": "input_text", "text": "c"}]})
    assert sanitizer.last["messages"] == [user(text("a"), text("b"), text("c"))]


def test_the_null_keys_that_datasets_put_on_every_part_are_dropped(sanitizer_for):
    sanitizer = sanitizer_for()
    sanitizer.chat(user({"type": "image", "image": URL, "text": None}, {"type": "text", "text": "Hi", "image": None}))
    assert sanitizer.last["messages"] == [user(image_part(URL), "Hi")]
    for both in ({"text": "Hi", "image": URL}, {"type": "text", "text": "Hi", "image_url": URL}):
        assert sanitizer.chat(user(both)).refusal == (400, "invalid_request", "messages[0].content[0]")


def test_malformed_input_names_the_field(sanitizer_for, subtests):
    sanitizer = sanitizer_for()
    hello = {"messages": [user("Hi")]}
    for body, path in [
        ([], None),
        ({}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": ["Hi"]}, "messages[0]"),
        ({"messages": [{"content": "Hi"}]}, "messages[0].role"),
        ({"messages": [{"role": "user<|im_end|>", "content": "Hi"}]}, "messages[0].role"),
        ({"messages": [user("Hi"), {"role": "user", "content": 5}]}, "messages[1].content"),
        ({"messages": [{"role": "assistant", "tool_calls": [1]}]}, "messages[0].tool_calls[0]"),
        ({"messages": [user("a", 5)]}, "messages[0].content[1]"),
        ({"messages": [user({"x": 1})]}, "messages[0].content[0].type"),
        ({"messages": [user({"type": "text"})]}, "messages[0].content[0].text"),
        ({"messages": [user({"type": "image_url"})]}, "messages[0].content[0].image_url"),
        ({"messages": [user(image_part(7))]}, "messages[0].content[0].image_url.url"),
        ({"messages": [user(image(max_pixels=-1))]}, "messages[0].content[0].image_url.max_pixels"),
        (hello | {"max_tokens": 0}, "max_tokens"),
        (hello | {"n": True}, "n"),
        (hello | {"stop": ["a", 1]}, "stop[1]"),
        (hello | {"stream": "perhaps"}, "stream"),
        (hello | {"mm_processor_kwargs": {"max_pixels": "big"}}, "mm_processor_kwargs.max_pixels"),
    ]:
        with subtests.test(path):
            assert sanitizer.sanitize(body).refusal == (400, "invalid_request", path)
    assert sanitizer.bodies == []
