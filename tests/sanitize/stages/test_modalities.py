import pytest

from tests.support import files
from tests.support.engine import completion, refusal
from tests.support.requests import (
    assistant,
    data_url,
    error_of,
    fixes_of,
    image,
    message_of,
    outline,
    sound,
    sounds_in,
    urls_in,
    user,
)
from tests.support.routes import body_for, on_every_route
from tests.support.videos import video_part

SHORT, LONG = sound(files.wav(0.01)), sound(files.wav(0.02))
BY_URL = {"type": "audio_url", "audio_url": {"url": data_url(files.wav(0.01), "audio/wav")}}
TEXT_ONLY = "org/alias-7B is not a multimodal model"


def hearing(limit):
    words = f"At most {limit} audio(s) may be provided in one prompt. (parameter=audio)"
    return lambda body: refusal(words) if len(sounds_in(body)) > limit else completion()


def test_the_limit_on_audio_is_learned_and_the_newest_is_kept(start):
    proxy, engine = start()
    engine.reply = hearing(1)
    for _ in range(2):
        response = proxy.chat(user(BY_URL), assistant(), user(SHORT), assistant(), user(LONG))
        assert (fixes_of(response), sounds_in(engine.last)) == ({"audio_evicted"}, [LONG])
    assert len(engine.requests) == 3
    assert error_of(proxy.chat(user(SHORT, LONG))) == (400, "engine_rejected", "messages[0].content[1]")


@on_every_route
def test_a_model_that_cannot_hear_gets_a_note(start, route):
    proxy, engine = start(release="0.28.0")
    engine.reply = hearing(0)
    refused = proxy.post(route, json=body_for(route, [user(SHORT)]))
    assert (refused.status_code, "takes no audio" in message_of(refused)) == (400, True)
    assert proxy.post(route, json=body_for(route, [user(SHORT), user("2+2?")])).status_code == 200
    assert outline(engine.last["messages"][0]) == "[audio omitted]\n"


@pytest.mark.parametrize("words", [TEXT_ONLY, "At most 0 image(s) may be provided in one prompt."])
def test_a_model_that_cannot_see_gets_a_note_and_refuses_only_a_new_image(start, words):
    proxy, engine = start()
    engine.reply = lambda body: refusal(words) if urls_in(body) else completion()
    for _ in range(2):
        assert fixes_of(proxy.chat(user(image(), "Look."), assistant(), user("2+2?"))) == {"image_evicted"}
    assert error_of(proxy.chat(user("Look.", image())))[::2] == (400, "messages[0].content[1]")
    assert len(engine.requests) == 3


def test_a_text_only_model_loses_every_kind_of_media(start):
    proxy, engine = start()
    engine.reply = lambda body: refusal(TEXT_ONLY) if "@" in outline(body["messages"][0]) else completion()
    assert proxy.chat(user(SHORT, video_part(files.video(2)), image()), user("2+2?")).status_code == 200
    assert outline(engine.last["messages"][0]) == "[audio omitted]\n" + "[image omitted]\n" * 2


@pytest.mark.parametrize(
    ("words", "content"), [(TEXT_ONLY, "Hi"), (f"Unknown tool: {TEXT_ONLY}", image()), (f"{TEXT_ONLY}'", image())]
)
def test_no_client_can_make_a_model_pass_for_text_only(start, words, content):
    proxy, engine = start()
    engine.reply = lambda _: refusal(words)
    assert proxy.chat(user(content)).status_code == 400
    engine.reply = lambda _: completion()
    assert proxy.chat(user(image())).status_code == 200
