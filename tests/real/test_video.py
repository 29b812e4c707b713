"""Video and sound on real engines, compared with the direct call."""

import base64
import re

import pytest

from tests.support import files, printed
from tests.support.requests import assistant, attached, data_url, fixes_of, image, picture_url, sound, user
from tests.support.videos import edited, frame_list, still_video, video_part

TRUST = "--trust-request-mm-kwargs"
SHORT = {"max_tokens": 1, "return_token_ids": True}
SMALL_MINUTE = video_part(files.video(120, (128, 96), codec="libx264", rate=2))
LARGE_MINUTE = video_part(files.video(120, (640, 360), rate=2, sound="aac"))
SECONDS = video_part(files.video(8, rate=2, sound="aac"))
FRAMES = [picture_url(160, 120, (index, 0, 0)) for index in range(48)]
REQUESTS = {
    "a minute": ([SMALL_MINUTE], {}),
    "two videos and an image": ([SECONDS, "and", image(), video_part(files.video(12, rate=2))], {}),
    "fps for the processor": ([SMALL_MINUTE], {"mm_processor_kwargs": {"fps": 0.1}}),
    "fps for the loader": ([LARGE_MINUTE], {"media_io_kwargs": {"video": {"fps": 0.1}}}),
    "num_frames": ([SMALL_MINUTE], {"media_io_kwargs": {"video": {"num_frames": 6}}}),
    "a transport stream": ([video_part(files.video(50, container="mpegts", codec="mpeg2video"), "video/mp2t")], {}),
    "a list": ([frame_list(FRAMES[:8])], {}),
    "a list with its rate": ([frame_list(FRAMES[:8])], {"media_io_kwargs": {"video": {"fps": 0.5}}}),
}


def assert_as_direct(engine, proxy, parts, fields):
    question = user(*parts, "What happens?")
    direct = engine.chat(question, **SHORT, **fields)
    prompt = engine.prompt_of(direct)
    response = proxy.chat(question, **SHORT, **fields)
    assert engine.prompt_of(response) == prompt
    assert response.json()["usage"]["prompt_tokens"] == direct.json()["usage"]["prompt_tokens"]
    assert fixes_of(response) == set()
    return prompt


def timestamps(prompt):
    return [float(seconds) for seconds in re.findall(r"<([\d.]+) seconds>", prompt)]


def assert_kwargs_are_followed(engine, proxy, kwargs):
    """The photo fits only under the hint. This is tested here because only these engines take the field."""
    direct, proxied = (
        each.chat(user(image(4032, 3024)), max_tokens=1, mm_processor_kwargs=kwargs) for each in (engine, proxy)
    )
    assert (proxied.json()["usage"]["prompt_tokens"], fixes_of(proxied)) == (
        direct.json()["usage"]["prompt_tokens"],
        set(),
    )


class TakesVideo:
    def test_a_video_is_seen_as_a_player_shows_it(self, engine, proxy):
        def tokens(side, data):
            return side.chat(user(video_part(data)), **SHORT).raise_for_status().json()["usage"]["prompt_tokens"]

        square, squeezed = still_video(files.flag(512, 128)), still_video(files.flag(256, 128), pixel_aspect=2)
        assert tokens(proxy, squeezed) == tokens(engine, square) != tokens(engine, squeezed)
        ten_seconds, three_seconds = (files.video(frames, codec="libx264", rate=10) for frames in (100, 30))
        assert tokens(proxy, edited(ten_seconds, (2.3, 3))) == tokens(engine, three_seconds)

    @pytest.mark.parametrize("name", REQUESTS)
    def test_the_prompt_is_that_of_the_direct_call(self, engine, proxy, name):
        assert_as_direct(engine, proxy, *REQUESTS[name])

    def test_a_video_that_is_too_much_is_shrunk(self, engine, proxy):
        assert engine.chat(user(LARGE_MINUTE), **SHORT).status_code == 400
        response = proxy.chat(user(LARGE_MINUTE), **SHORT)
        assert fixes_of(response) - {"coordinates_mapped", "coordinates_unmapped"} == {"video_sampled", "image_resized"}
        assert 2048 < response.json()["usage"]["prompt_tokens"] < 4096


class TestQwen25OnVllm(TakesVideo):
    ENGINE = ("vllm", "qwen", TRUST)

    def test_trusted_size_hints_reach_the_engine(self, engine, proxy):
        assert_kwargs_are_followed(engine, proxy, {"max_pixels": 500_000})


class TestQwen3OnVllm(TakesVideo):
    ENGINE = ("vllm", "qwen3", TRUST)

    def test_a_minute_still_lasts_a_minute(self, engine, proxy):
        for part in (SMALL_MINUTE, LARGE_MINUTE):
            assert 55 < timestamps(engine.prompt_of(proxy.chat(user(part), **SHORT)))[-1] < 60

    @pytest.mark.parametrize("hints", [{"max_frames": 4}, {"fps": 1, "do_sample_frames": True, "max_frames": 4}])
    def test_max_frames_holds_and_the_frames_keep_their_times(self, engine, proxy, hints):
        proxied = proxy.chat(user(SMALL_MINUTE), **SHORT, mm_processor_kwargs=hints)
        assert timestamps(engine.prompt_of(proxied)) == pytest.approx([7.5, 37.5])  # Each is that of two frames.

    def test_a_video_that_breaks_off_gets_no_answer(self, engine, proxy):
        whole = files.faststart_video(250)
        question = user(video_part(whole[: len(whole) * 4 // 5]))
        assert (engine.chat(question, **SHORT).status_code, proxy.chat(question, **SHORT).status_code) == (200, 400)

    def test_a_long_pdf_arrives_as_text_with_its_scan(self, engine, proxy):
        pages = [None if number == 3 else f"Section {number}" for number in range(1, 101)]
        prompt = engine.prompt_of(proxy.chat(user(attached(printed.report(*pages), "a.pdf"), "Which?"), **SHORT))
        assert re.search(r"Section 2\s+Page 3 of 100:<\|vision_start\|>.*Text of page 100 of 100", prompt, re.DOTALL)

    def test_the_end_of_a_long_list_is_not_cut_off(self, engine, proxy):
        question = user(frame_list(FRAMES))
        assert timestamps(engine.prompt_of(engine.chat(question, **SHORT)))[-1] < 32
        assert 45 < timestamps(engine.prompt_of(proxy.chat(question, **SHORT)))[-1] < 48


class TestQwen3OnLmdeploy(TakesVideo):
    ENGINE = ("lmdeploy", "qwen3")

    def test_size_hints_reach_the_engine(self, engine, proxy):
        assert_kwargs_are_followed(engine, proxy, {"image": {"max_pixels": 500_000}})

    def test_a_video_that_is_too_much_is_shrunk(self, engine, proxy):
        question = user(video_part(files.video(120, (1280, 720), rate=2)))
        assert engine.chat(question, **SHORT).status_code == 400
        response = proxy.chat(question, **SHORT)
        assert fixes_of(response) - {"video_sampled"} == {"image_resized"}
        assert 2048 < response.json()["usage"]["prompt_tokens"] < 4096

    def test_a_long_list_is_passed_whole(self, engine, proxy):
        assert_as_direct(engine, proxy, [frame_list(FRAMES)], {})


class TestQwen25OnLmdeploy:
    ENGINE = ("lmdeploy", "qwen")

    def test_where_the_engine_takes_no_video_the_frames_are_labelled(self, engine, proxy):
        question, hints = user(SMALL_MINUTE, SECONDS), {"mm_processor_kwargs": {"num_frames": 2}}
        assert engine.chat(question, **SHORT).status_code == 400
        prompt = engine.prompt_of(proxy.chat(question, **SHORT, **hints))
        labels = re.findall(r"(Video [^:]*):<\|vision_start\|>", prompt)
        assert labels == ["Video 1 at 0 s", "Video 1 at 59.5 s", "Video 2 at 0 s", "Video 2 at 3.5 s"]


class TestQwen25OnOldVllm:
    """Its /tokenize fails on messages, so the proxy goes by the template."""

    ENGINE = ("vllm-0.7.3", "qwen")

    def test_a_video_costs_what_it_does_directly(self, engine, proxy):
        direct, proxied = (side.chat(user(frame_list(FRAMES[:4]), "What?"), max_tokens=1) for side in (engine, proxy))
        assert (proxied.json()["usage"], fixes_of(proxied)) == (direct.json()["usage"], set())


class TestOmniOnVllm:
    ENGINE = ("vllm", "omni", TRUST)
    HEARD = {"mm_processor_kwargs": {"use_audio_in_video": True}}  # noqa: RUF012 (never changed)

    def test_no_corrupt_audio_ends_a_conversation(self, engine, proxy):
        messages = [user(sound(files.wav(1)[:24])), assistant(), user(sound(files.wav(1)))]
        assert engine.chat(*messages, **SHORT).status_code == 400
        prompt = engine.prompt_of(proxy.chat(*messages, **SHORT))
        assert ("[audio omitted]" in prompt, prompt.count("<|AUDIO|>")) == (True, 25)

    def test_the_sound_of_a_video_is_heard(self, engine, proxy):
        assert assert_as_direct(engine, proxy, [SECONDS], self.HEARD).count("<|AUDIO|>") >= 100

    def test_a_shrunk_video_has_all_of_its_sound_and_its_frames_spread_over_it(self, engine, proxy):
        assert engine.chat(user(LARGE_MINUTE), **SHORT, **self.HEARD).status_code == 400
        prompt = engine.prompt_of(proxy.chat(user(LARGE_MINUTE), **SHORT, **self.HEARD))
        assert prompt.count("<|AUDIO|>") == pytest.approx(60 * 25, abs=5)
        # At the processor's own rate of 2 frames a second, all of the few frames would stand in the first seconds.
        assert prompt.rpartition("<|VIDEO|>")[0].count("<|AUDIO|>") > 30 * 25

    def test_a_small_video_that_the_processor_enlarges_is_shrunk_enough_and_keeps_its_times(self, engine, proxy):
        assert engine.chat(user(SMALL_MINUTE), **SHORT).status_code == 400
        response = proxy.chat(user(SMALL_MINUTE), **SHORT)
        assert "Video 1 at 59.5 s:" in engine.prompt_of(response)
        assert response.json()["usage"]["prompt_tokens"] < 4096

    def test_a_long_recording_is_heard_whole_in_parts(self, engine, proxy_with, tmp_path):
        """The bed has no Gemma 4, so this model is given its limit."""
        profile = "version: 1\nextends: qwen2.5-omni\ntitle: Short\naudio: {tokens_per_second: 25, max_seconds: 30}\n"
        (tmp_path / "short.yaml").write_text(profile)
        cutting = proxy_with("--profiles-dir", tmp_path, "--profile", "short")
        opus = data_url(files.speech(75, "ogg", "libopus", 24000), "audio/ogg")
        for part in (sound(files.speech(75)), {"type": "audio_url", "audio_url": {"url": opus}}):
            prompt = engine.prompt_of(cutting.chat(user(part), **SHORT))
            assert (prompt.count("<|audio_bos|>"), prompt.count("<|AUDIO|>")) == (3, pytest.approx(75 * 25, abs=3))

    def test_an_image_leaves_room_for_the_sound_beside_it(self, engine, proxy):
        question = user(image(1540, 1540), sound(files.speech(60)))
        assert engine.chat(question, **SHORT).status_code == 400
        predicted = proxy.post("/proxy/explain", json={"messages": [question], "max_tokens": 1}).json()["budget"]
        counted = proxy.chat(question, **SHORT).json()["usage"]["prompt_tokens"]
        assert predicted["text"] + predicted["images"] == pytest.approx(counted, abs=5)

    @pytest.mark.parametrize(
        "part",
        [
            {"type": "input_audio", "input_audio": {"data": base64.b64encode(files.wav(2)).decode(), "format": "wav"}},
            {"type": "audio_url", "audio_url": {"url": data_url(files.wav(2), "audio/wav")}},
        ],
        ids=["input_audio", "audio_url"],
    )
    def test_sound_gives_the_prompt_of_the_direct_call(self, engine, proxy, part):
        assert assert_as_direct(engine, proxy, ["Listen.", part], {}).count("<|AUDIO|>") == 50
