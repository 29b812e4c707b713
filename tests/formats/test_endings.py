"""How the Messages and Responses routes tell a client why its answer ended."""

import pytest

from tests.support.engine import refusal
from tests.support.requests import user


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("words", [50_000, 1], ids=["found by the proxy", "found by the engine"])
def test_an_overflow_begins_with_the_words_that_make_an_agent_compact(start, words, stream):
    proxy, engine = start()
    engine.reply = lambda _: refusal("This model's maximum context length is 4096 tokens.")
    body = {"model": "alias", "max_tokens": 9, "messages": [user("word " * words)], "stream": stream}
    error = proxy.post("/v1/messages", json=body).json()["error"]
    assert (error["code"], error["message"].split(": ")[0]) == ("context_length_exceeded", "prompt is too long")
