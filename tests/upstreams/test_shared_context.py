"""Calls to an engine whose slots share one context. tests/real/differential/test_gguf_qwen.py has llama.cpp itself."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.engine import chunk, completion, refusal, stream
from tests.support.requests import error_of, image, user
from tests.support.servers import wait_for

PAGE = user(image(1008, 1008))  # Three do not fit the context of 4,096 tokens together.


def most_at_once(proxy, engine, expected, message, **fields):
    """Four clients ask together. The engine answers none until it has had `expected` of them for a moment."""
    go_on = threading.Event()
    engine.reply = lambda body: stream(go_on, chunk("Fine.", "stop"))
    with ThreadPoolExecutor(4) as clients:
        asked = [clients.submit(proxy.chat, message, stream=True, **fields) for _ in range(4)]
        wait_for(lambda: engine.open_requests >= expected)
        go_on.wait(0.3)  # The others would have arrived by now.
        count = engine.open_requests
        go_on.set()
        assert [each.result().status_code for each in asked] == [200] * 4
    return count


@pytest.mark.parametrize(
    ("slot_context", "message", "fields", "at_once"),
    [
        ("shared", PAGE, {"max_tokens": 100}, 2),
        ("shared", user("Hi"), {"max_tokens": 100}, 4),
        ("shared", user("Hi"), {"max_tokens": 800, "n": 2}, 2),
        ("shared", user("Hi"), {}, 1),
        ("auto", PAGE, {}, 4),
    ],
    ids=["images", "short texts", "several choices", "no limit", "not shared"],
)
def test_only_the_calls_that_fit_together_are_open_at_once(start, slot_context, message, fields, at_once):
    proxy, engine = start(slot_context=slot_context)
    assert most_at_once(proxy, engine, at_once, message, **fields) == at_once


def test_a_call_that_fails_or_is_left_gives_its_room_back(start, monkeypatch):
    monkeypatch.setattr("proxy.upstreams.shared_context.ABORT_SECONDS", 0.05)
    proxy, engine = start(slot_context="shared", engine_timeout=20)
    engine.reply = lambda _: refusal("No.")
    assert error_of(proxy.chat(user("Hi")))[1] == "engine_rejected"
    engine.reply = lambda _: stream(chunk("Fine"), hang=True)
    with httpx.stream("POST", proxy.url + "/v1/chat/completions", json={"messages": [user("Hi")], "stream": True}):
        pass
    engine.reply = lambda _: completion()
    assert proxy.chat(user("Hi")).status_code == 200


def test_a_second_look_does_not_wait_for_the_first(start):
    proxy, engine = start(slot_context="shared", max_image_tokens=258, engine_timeout=20)
    first = stream(chunk("At (294, 168).", "stop"), b"data: [DONE]\n\n", hang=True)
    engine.reply = lambda _: first if len(engine.requests) == 1 else completion("At (224, 126).")
    assert "1918" in proxy.chat(user(image(3840, 2160)), stream=True).text
