import gzip
import json

import pytest

from proxy.core.errors import ProxyError
from proxy.formats import json_body
from tests.support.requests import (
    error_of,
    fixes_of,
    user,
)

HELLO = json.dumps({"messages": [user("Grüß")]}, ensure_ascii=False)


@pytest.mark.parametrize(
    ("content", "headers"),
    [
        (HELLO.encode("utf-8-sig"), {}),
        (HELLO.encode("utf-16"), {"content-type": "text/plain"}),
        (gzip.compress(HELLO.encode("utf-8-sig")), {"content-encoding": "GZIP"}),
    ],
    ids=["BOM", "UTF-16", "gzip"],
)
def test_encodings_of_the_body(start, content, headers):
    proxy, engine = start()
    assert proxy.post(content=content, headers=headers).status_code == 200
    assert (engine.last["messages"], engine.headers[-1]["content-type"]) == ([user("Grüß")], "application/json")


def test_half_an_emoji_is_replaced_and_a_whole_one_kept(start):
    proxy, engine = start()
    response = proxy.post(content=rb'{"messages": [{"role": "user", "content": "\ud83d\ude00 \ud83d"}]}')
    assert (engine.last["messages"], fixes_of(response)) == ([user("😀 \ufffd")], {"text_repaired"})


def test_a_body_that_is_not_json_is_refused(start):
    proxy, _ = start()
    for content in (b"", b"{", b"\xff{}", b'{"top_p": NaN}', b'{"top_p": 1e999}', b"[" * 129 + b"]" * 129):
        assert error_of(proxy.post(content=content)) == (400, "invalid_json", None), content
    whole = gzip.compress(HELLO.encode())
    for content, encoding in [(b"{}", "gzip"), (whole[:-9], "gzip"), (whole + b"x", "gzip"), (b"{}", "br")]:
        assert error_of(proxy.post(content=content, headers={"content-encoding": encoding}))[1] == "invalid_json"


def test_a_large_batch_of_token_ids_is_passed_on(start):
    proxy, engine = start()
    batch = [[100] * 512] * 2048
    assert proxy.post("/v1/embeddings", json={"input": batch}).status_code == 200
    assert engine.last["input"] == batch


@pytest.mark.parametrize(
    ("key", "item", "count"), [("input", "1", 5_100_000), ("input", "[]", 600_000), ("tools", "1", 1_100_000)]
)
def test_too_many_values_are_refused_with_the_remedy(key, item, count):
    with pytest.raises(ProxyError, match="Split it into several"):
        json_body.parse(f'{{"{key}": [{f"{item}," * count}{item}]}}'.encode(), 128, [])
