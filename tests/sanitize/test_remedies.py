import pytest

from tests.support import files
from tests.support.engine import completion, refusal
from tests.support.requests import (
    assistant,
    calling,
    fixes_of,
    image,
    sound,
    sounds_in,
    tool_call,
    tool_result,
    urls_in,
    user,
)

GOOD, CORRUPT = sound(files.wav(0.01)), sound(b"RIFF")
OLD_IMAGE = [user(image()), assistant(), user("2+2?")]


@pytest.mark.parametrize("status", [400, 500])
def test_arguments_are_repaired_once_any_engine_refuses_them(start, status):
    proxy, engine = start(kind="sglang")
    whole = calling(tool_call(arguments='{"path": "a"}'))
    engine.reply = lambda body: completion() if whole in body["messages"] else refusal("Bad JSON", status)
    response = proxy.chat(user("Go."), calling(tool_call(arguments='{"path": "a')), tool_result("error"))
    assert (fixes_of(response), len(engine.requests)) == ({"arguments_repaired"}, 2 if status == 400 else 3)


@pytest.mark.parametrize(
    "words", ["Invalid or corrupted audio data.", "Input length (9000) exceeds model's maximum context length (4096)."]
)
def test_old_audio_that_the_engine_refuses_is_halved_for_that_request_alone(start, words):
    proxy, engine = start()
    engine.reply = lambda body: refusal(words) if CORRUPT in sounds_in(body) else completion()
    assert proxy.chat(user(CORRUPT)).status_code == 400
    response = proxy.chat(user(GOOD, CORRUPT), assistant(), user(GOOD), assistant(), user(GOOD))
    assert (fixes_of(response), sounds_in(engine.last)) == ({"audio_evicted"}, [GOOD] * 2)
    assert fixes_of(proxy.chat(user(GOOD, GOOD), assistant(), user(GOOD))) == set()


def test_old_images_go_only_if_the_error_is_the_engines_for_media_and_nothing_is_learned(start):
    proxy, engine = start(kind="lmdeploy")
    engine.reply = lambda body: refusal("Request preprocessing failed.") if urls_in(body) else completion()
    assert fixes_of(proxy.chat(*OLD_IMAGE)) == {"image_evicted"}
    assert proxy.chat(user(image())).status_code == 400
    engine.reply = lambda body: refusal("The request is invalid.") if urls_in(body) else completion()
    assert proxy.chat(*OLD_IMAGE).status_code == 400
    assert [len(urls_in(body)) for body in engine.requests] == [1, 0, 1, 1]


def test_a_refusal_with_another_cause_ends_after_the_last_fallback(start):
    proxy, engine = start()
    engine.reply = lambda _: refusal("temperature must be non-negative")
    assert proxy.chat(user(*[GOOD] * 4), assistant(), user("And?")).status_code == 400
    assert [len(sounds_in(body)) for body in engine.requests] == [4, 2, 1, 0]
