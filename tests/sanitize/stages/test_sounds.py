"""A model hears all of a recording, or the client is told the limit. Gemma 4 hears 30 s, at 25 tokens a second."""

import base64
import io
import wave

import pytest

from proxy.media import video
from tests.support import files
from tests.support.engine import completion, refusal
from tests.support.requests import assistant, data_url, image, message_of, sizes_in, sound, sounds_in, user
from tests.support.routes import on_every_route


def by_url(data):
    return {"type": "audio_url", "audio_url": {"url": data_url(data, "audio/wav")}}


def samples_in(body):
    """The samples of each part, as bytes."""

    def samples(part):
        encoded = part["input_audio"]["data"] if "input_audio" in part else part["audio_url"]["url"].partition(",")[2]
        with wave.open(io.BytesIO(base64.b64decode(encoded))) as file:
            assert file.getparams()[:3] == (1, 2, 16000)
            return file.readframes(file.getnframes())

    return list(map(samples, sounds_in(body)))


@pytest.mark.parametrize("spelled", [sound, by_url])
def test_a_long_recording_is_cut_in_its_pauses_and_loses_no_sample(sanitizer_for, spelled):
    sanitizer, part = sanitizer_for("gemma4"), spelled(files.speech(75))
    assert sanitizer.chat(user("Transcribe.", part)).fixes == {"audio_cut"}
    pieces = samples_in(sanitizer.last)
    assert [len(piece) / 32000 for piece in pieces] == pytest.approx([27.8, 28, 19.2], abs=0.2)
    assert [b"".join(pieces)] == samples_in({"messages": [user(part)]})
    assert {each["type"] for each in sounds_in(sanitizer.last)} == {part["type"]}


@on_every_route
def test_it_is_cut_in_the_same_way_in_the_history(sanitizer_for, route):
    sanitizer, question = sanitizer_for("gemma4"), user(by_url(files.speech(40)))
    sanitizer.on(route, question)
    sanitizer.on(route, question, assistant(), user("And?"))
    assert samples_in(sanitizer.bodies[0]) == samples_in(sanitizer.last)
    assert len(sounds_in(sanitizer.last)) == 2


@pytest.mark.parametrize(
    ("container", "codec"), [("mp3", "mp3"), ("webm", "libopus"), ("mp4", "aac"), ("flac", "flac")]
)
def test_each_format_is_measured_and_one_that_fits_arrives_as_it_came(sanitizer_for, container, codec):
    sanitizer, fitting = sanitizer_for("gemma4"), sound(files.speech(30, container, codec, 24000))
    assert (sanitizer.chat(user(fitting)).fixes, sounds_in(sanitizer.last)) == (set(), [fitting])
    sanitizer.chat(user(sound(files.speech(31, container, codec, 24000))))
    assert [len(piece) / 32000 for piece in samples_in(sanitizer.last)] == pytest.approx([27.8, 3.2], abs=0.3)


def test_what_cannot_be_measured_is_for_the_engine_to_judge(sanitizer_for):
    sanitizer, parts = sanitizer_for("gemma4"), [sound(b"raw samples"), {"type": "input_audio", "input_audio": None}]
    assert (sanitizer.chat(user(*parts)).fixes, sounds_in(sanitizer.last)) == (set(), parts)


def test_without_the_extra_it_is_refused_with_the_limit(sanitizer_for, monkeypatch):
    sanitizer = sanitizer_for("gemma4")
    monkeypatch.setattr(video, "available", lambda: False)
    assert sanitizer.chat(user(sound(files.speech(9)))).accepted
    assert "lasts 75 s, and this model hears 30 s" in sanitizer.chat(user(sound(files.speech(75)))).message


def test_one_whose_parts_would_fill_the_memory_is_refused(sanitizer_for):
    outcome = sanitizer_for("gemma4", max_body_mib=1).chat(user(sound(files.speech(40, "flac", "flac"))))
    assert outcome.refusal == (413, "body_too_large", "messages[0].content[0]")


def test_an_engine_that_takes_too_few_parts_gives_a_refusal_with_both_limits(start):
    proxy, engine = start("gemma4")
    too_many = refusal("At most 2 audio(s) may be provided in one prompt. (parameter=audio)")
    engine.reply = lambda body: too_many if len(sounds_in(body)) > 2 else completion()
    long, short = sound(files.speech(75)), sound(files.wav(1))
    assert "hears 30 s of each recording, so this one takes 3 parts" in message_of(proxy.chat(user(long)))
    assert proxy.chat(user(long), assistant(), user(short)).status_code == 200
    assert sounds_in(engine.last) == [short]


def test_sound_takes_its_share_of_the_context(sanitizer_for):
    sanitizer, minute = sanitizer_for("omni"), sound(files.speech(60))
    sanitizer.chat(user(minute), max_tokens=4000)
    assert 4096 - 1600 < sanitizer.last["max_tokens"] < 4096 - 1500
    assert sanitizer.chat(user(image(1540, 1540))).fixes == set()
    sanitizer.chat(user(image(1540, 1540), minute))
    ((width, height),) = sizes_in(sanitizer.last)
    assert width * height / 28**2 < 4096 - 1500 - 512


def test_old_sound_gives_way_and_new_sound_that_cannot_fit_is_refused(sanitizer_for):
    sanitizer, minute = sanitizer_for("gemma4"), sound(files.speech(60))
    outcome = sanitizer.chat(user(minute), assistant(), user(minute), assistant(), user(minute))
    assert (outcome.text, len(sounds_in(sanitizer.last))) == ("[audio omitted]\nNoted.Noted.", 6)
    assert sanitizer.chat(user(minute, minute, minute)).refusal[1] == "context_length_exceeded"
