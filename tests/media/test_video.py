"""A video keeps its time, its bounds and its sound, whether it is passed on, shrunk or sent as images."""

import re

import pytest

from proxy.core.errors import ProxyError
from proxy.media import video
from tests.support import files
from tests.support.engine import completion, refusal
from tests.support.requests import (
    assistant,
    data_url,
    error_of,
    fixes_of,
    image,
    images_in,
    outline,
    parts_in,
    picture_url,
    user,
)
from tests.support.videos import frame_list, video_part, videos_in

MINUTE = files.video(120, (640, 360), rate=2, sound="aac")
SHORT = files.video(20, rate=2)
FRAMES = [picture_url(160, 120, (2 * index,) * 3) for index in range(48)]
OVERFLOW = "Input length (18000) exceeds model's maximum context length (4096)."
CONTAINERS = [
    ("mp4", "libx264"),
    ("matroska", "libx264"),
    ("webm", "libvpx"),
    ("avi", "mpeg4"),
    ("mpegts", "libx264"),
    ("mpeg", "mpeg2video"),
    ("flv", "flv"),
    ("asf", "wmv2"),
    ("nut", "mpeg4"),
    ("h264", "libx264"),
]


def refuse_once(engine, message):
    replies = iter([refusal(message)])
    engine.reply = lambda body: next(replies, completion())


def frame_numbers(body):
    return [round(picture.convert("L").getpixel((9, 9)) / 2) for picture in images_in(body)]


def labels_in(body):
    return [part["text"] for part in parts_in(body) if part["type"] == "text"]


class TestPassedOn:
    def test_a_file_and_its_hints_arrive_as_they_were_sent_though_the_estimate_is_too_much(self, sanitizer_for):
        sanitizer = sanitizer_for()
        message = user(video_part(MINUTE, "video/quicktime"), "What happens?")
        hints = {
            "mm_processor_kwargs": {"fps": 1, "use_audio_in_video": True},
            "media_io_kwargs": {"video": {"num_frames": 64}},
        }
        assert sanitizer.chat(message, max_tokens=100, **hints).fixes == set()
        assert sanitizer.last.items() >= {"messages": [message], "max_tokens": 100, **hints}.items()

    def test_a_list_of_frames_arrives_as_it_was_sent(self, sanitizer_for):
        sanitizer = sanitizer_for()
        part = frame_list(FRAMES[:9])
        assert (sanitizer.chat(user(part)).fixes, parts_in(sanitizer.last)) == (set(), [part])

    def test_videos_do_not_count_as_images(self, sanitizer_for):
        sanitizer = sanitizer_for(max_images=1, max_media_parts=8)
        parts = [video_part(MINUTE), video_part(SHORT), image()]
        assert (sanitizer.chat(user(*parts)).fixes, parts_in(sanitizer.last)) == (set(), parts)

    def test_a_fetched_file_is_sent_inline(self, sanitizer_for, site, web):
        sanitizer = sanitizer_for(allow_media_host=["127.0.0.1"])
        site.files["/clip"] = data = files.video(10, container="mpegts", codec="libx264")
        assert sanitizer.chat(user({"type": "video_url", "video_url": {"url": f"{web}/clip"}})).fixes == {
            "media_fetched"
        }
        assert parts_in(sanitizer.last) == [video_part(data, "video/mp2t")]

    @pytest.mark.parametrize("value", [None, "2", -1, 0, 1e308, True, [1], {}])
    def test_an_odd_hint_is_left_for_the_engine_to_judge(self, sanitizer_for, value):
        sanitizer = sanitizer_for()
        hints = {"mm_processor_kwargs": {"fps": value, "videos_kwargs": value}, "media_io_kwargs": {"video": value}}
        assert sanitizer.chat(user(video_part(SHORT), frame_list(FRAMES[:4])), **hints).accepted
        assert sanitizer.last.items() >= hints.items()


class TestShrunk:
    @pytest.mark.parametrize(
        ("container", "codec", "sound"),
        [("mp4", "mpeg4", "aac"), ("mpegts", "libx264", "aac"), ("avi", "mpeg4", "mp2")],
    )
    def test_after_an_overflow_it_keeps_its_duration_its_times_and_its_sound(self, start, container, codec, sound):
        proxy, engine = start()
        refuse_once(engine, OVERFLOW)
        response = proxy.chat(user(video_part(files.video(120, (640, 360), container, codec, rate=2, sound=sound))))
        assert fixes_of(response) - {"coordinates_mapped"} == {"video_sampled", "image_resized"}
        (sent,) = videos_in(engine.last)
        assert (sent.seconds, sent.sound_seconds) == (pytest.approx(60), pytest.approx(60, abs=0.3))
        assert all(abs(number - 2 * time) <= 2 for time, number in sent.shown)
        assert 1536 < len(sent.shown) // 2 * sent.size[0] * sent.size[1] // 28**2 < 3072

    def test_it_is_also_shrunk_after_an_overflow_that_gives_no_numbers(self, start):
        proxy, engine = start()
        engine.reply = lambda _: (
            completion("", "length", completion_tokens=0) if len(engine.requests) < 2 else completion()
        )
        assert "video_sampled" in fixes_of(proxy.chat(user(video_part(files.video(120, (640, 360), rate=2)))))

    def test_every_replica_writes_the_same_bytes(self, sanitizer_for):
        sent = []
        for sanitizer in (sanitizer_for(max_video_frames=8), sanitizer_for(max_video_frames=8)):
            sanitizer.chat(user(video_part(MINUTE)))
            sent.append(sanitizer.last)
        assert sent[0] == sent[1]
        assert len(videos_in(sent[0])[0].shown) == 8

    def test_the_operators_cap_holds_for_each_frame(self, sanitizer_for):
        sanitizer = sanitizer_for(max_image_tokens=100)
        sanitizer.chat(user(video_part(files.video(20, (640, 360), rate=2))))
        (sent,) = videos_in(sanitizer.last)
        assert (sent.size, len(sent.shown), sent.seconds) == ((364, 196), 20, 10)

    def test_it_is_fitted_into_the_engines_limit_on_one_item(self, start):
        proxy, engine = start(context=32768)
        refuse_once(
            engine,
            "The decoder prompt contains a(n) video item with 17940 embedding tokens, "
            "which exceeds the pre-allocated encoder cache size 2048.",
        )
        assert proxy.chat(user(video_part(MINUTE))).status_code == 200
        (sent,) = videos_in(engine.last)
        assert 1024 < len(sent.shown) // 2 * sent.size[0] * sent.size[1] // 28**2 <= 2048

    def test_the_rate_is_restated_so_that_the_sound_stays_in_step(self, start):
        proxy, engine = start()
        refuse_once(engine, OVERFLOW)
        proxy.chat(user(video_part(MINUTE)), mm_processor_kwargs={"use_audio_in_video": True, "num_frames": 100})
        rate = len(videos_in(engine.last)[0].shown) / 60
        assert engine.last["mm_processor_kwargs"] == {"use_audio_in_video": True, "fps": pytest.approx(rate, abs=1e-5)}

    @pytest.mark.parametrize(("hints", "seconds"), [({}, 48), ({"media_io_kwargs": {"video": {"fps": 4}}}, 12)])
    def test_a_list_whose_end_the_engine_would_cut_off_becomes_a_file_as_long(self, sanitizer_for, hints, seconds):
        sanitizer = sanitizer_for()
        assert sanitizer.chat(user(frame_list(FRAMES)), **hints).fixes == {"video_sampled"}
        (sent,) = videos_in(sanitizer.last)
        assert (len(sent.shown), sent.seconds) == (32, pytest.approx(seconds))
        assert sent.shown[-1][1] >= 45

    def test_the_engine_and_not_an_estimate_refuses_a_video(self, start):
        proxy, engine = start(context=100)
        engine.reply = lambda body: refusal("Input length (18000) exceeds model's maximum context length (100).")
        assert error_of(proxy.chat(user(video_part(MINUTE))))[:2] == (400, "context_length_exceeded")
        assert len(engine.requests) == 2


class TestAsImages:
    def test_each_frame_is_labelled_with_its_video_and_its_time(self, sanitizer_for):
        sanitizer = sanitizer_for(kind="lmdeploy", max_video_frames=2)
        outcome = sanitizer.chat(user(video_part(SHORT), video_part(files.video(5, rate=2)), "Compare."))
        assert outcome.fixes == {"video_sampled", "video_converted"}
        expected = "Video 1 at 0 s:@Video 1 at 9.5 s:@Video 2 at 0 s:@Video 2 at 2 s:@Compare."
        assert outline(sanitizer.last["messages"][0]) == expected

    @pytest.mark.parametrize("templated", [True, False])
    def test_labels_stand_once_beside_typed_markers(self, sanitizer_for, templated):
        sanitizer = sanitizer_for(kind="lmdeploy", release="0.10", templated=templated, max_video_frames=2)
        sanitizer.chat(user("Look.", video_part(SHORT)))
        (text,) = labels_in(sanitizer.last)
        assert "Look.\nVideo 1 at 0 s:<IMAGE_TOKEN>Video 1 at 9.5 s:<IMAGE_TOKEN>" in text
        assert len(images_in(sanitizer.last)) == 2

    def test_a_list_has_times_only_if_the_client_gives_its_rate(self, sanitizer_for):
        sanitizer = sanitizer_for(kind="lmdeploy")
        sanitizer.chat(user({"type": "video", "video": FRAMES[:2]}, {"type": "video", "video": FRAMES[:2], "fps": 4}))
        assert labels_in(sanitizer.last) == [
            *("Video 1, frame 1 of 2:", "Video 1, frame 2 of 2:"),
            *("Video 2 at 0 s:", "Video 2 at 0.25 s:"),
        ]
        assert not any("fps" in part for part in parts_in(sanitizer.last))

    @pytest.mark.parametrize(
        ("hints", "count"),
        [
            ({"mm_processor_kwargs": {"fps": 0.1}}, 6),
            ({"mm_processor_kwargs": {"videos_kwargs": {"num_frames": 3}}}, 3),
            ({"media_io_kwargs": {"video": {"fps": 1}}}, 60),
            ({"media_io_kwargs": {"video": {"fps": 1, "num_frames": 5}}}, 5),
        ],
    )
    def test_the_proxy_carries_out_fps_and_num_frames(self, sanitizer_for, hints, count):
        sanitizer = sanitizer_for(kind="lmdeploy", context_length=32768)
        assert "field_dropped" in sanitizer.chat(user(video_part(files.video(120, rate=2))), **hints).fixes
        assert len(images_in(sanitizer.last)) == count
        assert not hints.keys() & sanitizer.last.keys()

    def test_more_videos_than_the_engine_takes_go_as_images(self, start):
        proxy, engine = start(max_video_frames=2)
        refuse_once(engine, "At most 1 video(s) may be provided in one prompt.")
        assert "video_converted" in fixes_of(proxy.chat(user(video_part(SHORT), video_part(SHORT))))
        assert [label[:7] for label in labels_in(engine.last)] == ["Video 1", "Video 1", "Video 2", "Video 2"]

    def test_a_video_keeps_its_number_when_an_older_one_is_evicted(self, sanitizer_for):
        sanitizer = sanitizer_for(kind="lmdeploy", max_images=2)
        sanitizer.chat(user(video_part(SHORT)), assistant(), user(video_part(SHORT)))
        assert labels_in(sanitizer.last) == ["[image omitted]\n", "Video 2 at 0 s:", "Video 2 at 9.5 s:"]


class TestContainers:
    @pytest.mark.parametrize(("container", "codec"), CONTAINERS)
    def test_each_label_gives_the_time_of_its_frame(self, sanitizer_for, container, codec):
        sanitizer = sanitizer_for(kind="lmdeploy", max_video_frames=4)
        sanitizer.chat(user(video_part(files.video(100, container=container, codec=codec))))
        times = [float(re.search(r"at (.*) s", label)[1]) for label in labels_in(sanitizer.last)]
        assert times == pytest.approx([0, 1.32, 2.64, 3.96], abs=0.05)
        assert frame_numbers(sanitizer.last) == pytest.approx([0, 33, 66, 99], abs=2)

    def test_a_file_that_lists_others_is_neither_followed_nor_passed_on(
        self, sanitizer_for, site, web, tmp_path, monkeypatch
    ):
        sanitizer = sanitizer_for()
        site.files["/part.ts"] = segment = files.video(10, container="mpegts", codec="libx264")
        (tmp_path / "part.ts").write_bytes(segment)
        monkeypatch.chdir(tmp_path)
        playlists = [
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{web}/part.ts\n#EXT-X-ENDLIST\n".encode(),
            b"ffconcat version 1.0\nfile part.ts\n",
            b"ffconcat version 1.0\nfile part.ts\n#\xff\n",  # no longer plain text
        ]
        for playlist in playlists:
            part = {"type": "video_url", "video_url": {"url": data_url(playlist, "video/mp4")}}
            assert sanitizer.chat(user(part)).refusal[:2] == (400, "invalid_media")
            with pytest.raises(ProxyError):
                video.summarize(playlist, 100)
        assert (sanitizer.bodies, site.requests) == ([], [])


@pytest.mark.parametrize(
    ("size", "hints"),
    [
        ((161, 121), {"fps": 1e6}),
        ((160, 120), {"fps": 1e-4, "total_num_frames": 1e6}),
        ((160, 120), {"duration": 1e-4}),
        ((20000, 100), {}),
    ],
)
def test_a_list_of_any_shape_and_rate_can_be_thinned(sanitizer_for, size, hints):
    sanitizer = sanitizer_for(max_video_frames=2)
    outcome = sanitizer.chat(user(frame_list([picture_url(*size)] * 4)), media_io_kwargs={"video": hints})
    assert outcome.accepted
    assert len(videos_in(sanitizer.last)[0].shown) == 2


class TestBreakingOff:
    @pytest.mark.parametrize(("container", "codec"), [*CONTAINERS[:4], ("flv", "flv")])
    def test_a_file_that_is_shorter_than_its_header_says_is_refused(self, sanitizer_for, container, codec):
        whole = files.faststart_video(250) if container == "mp4" else files.video(250, (160, 120), container, codec)
        sanitizer, cut = sanitizer_for(), video_part(whole[: len(whole) * 4 // 5])
        assert sanitizer.chat(user(video_part(whole))).accepted
        outcome = sanitizer.chat(user(cut))
        assert outcome.refusal == (400, "invalid_media", "messages[0].content[0]")
        assert re.search(r"breaks off after \d\.\d of its 10\.0 s", outcome.message)
        assert sanitizer.chat(user(cut), assistant(), user("And?")).fixes == {"media_unreadable"}

    def test_a_download_whose_end_is_still_zeros_is_refused(self, sanitizer_for):
        whole = files.faststart_video(250)
        part = video_part(whole[: len(whole) * 4 // 5].ljust(len(whole), b"\0"))
        assert sanitizer_for().chat(user(part)).refusal[:2] == (400, "invalid_media")


@pytest.mark.parametrize("kind", ["vllm", "lmdeploy"], ids=["as a clip", "as images"])
@pytest.mark.parametrize("part", [video_part(MINUTE), frame_list(FRAMES[:20])], ids=["file", "list"])
@pytest.mark.parametrize("hints", [{"max_frames": 4, "fps": 1}, {"max_frames": 4}, {"max_frames": 1}], ids=str)
def test_the_engine_gets_no_more_than_max_frames(sanitizer_for, kind, part, hints):
    sanitizer = sanitizer_for(kind=kind)
    assert "video_sampled" in sanitizer.chat(user(part), mm_processor_kwargs=hints).fixes
    frames = len(images_in(sanitizer.last)) + sum(len(each.shown) for each in videos_in(sanitizer.last))
    assert frames == hints["max_frames"]


class TestTimeAndSoundOfAReducedVideo:
    HEARD = {"mm_processor_kwargs": {"use_audio_in_video": True}}  # noqa: RUF012 (never changed)

    def test_a_model_that_times_frames_by_fps_gets_labelled_images(self, sanitizer_for):
        sanitizer = sanitizer_for("omni", max_video_frames=3)
        sanitizer.chat(user(video_part(MINUTE)))
        assert labels_in(sanitizer.last) == ["Video 1 at 0 s:", "Video 1 at 29.5 s:", "Video 1 at 59.5 s:"]
        sanitizer.chat(user(video_part(MINUTE)), **self.HEARD)
        assert videos_in(sanitizer.last)[0].sound_seconds == pytest.approx(60, abs=0.3)

    def test_without_the_extra_a_thinned_list_keeps_its_times_in_labels(self, sanitizer_for, monkeypatch):
        sanitizer = sanitizer_for(max_video_frames=2)
        monkeypatch.setattr(video, "available", lambda: False)
        sanitizer.chat(user(frame_list(FRAMES[:9])), media_io_kwargs={"video": {"fps": 0.5}})
        assert labels_in(sanitizer.last) == ["Video 1 at 0 s:", "Video 1 at 16 s:"]

    def test_sound_that_was_asked_for_is_not_dropped(self, sanitizer_for):
        sanitizer = sanitizer_for(kind="lmdeploy", max_video_frames=2)
        outcome = sanitizer.chat(user(video_part(MINUTE)), **self.HEARD)
        assert outcome.refusal == (400, "unsupported_field", "messages[0].content[0]")
        assert sanitizer.chat(user(video_part(SHORT)), **self.HEARD).accepted

    def test_no_sound_is_put_out_of_step_by_another_videos_rate(self, sanitizer_for):
        sanitizer, short = sanitizer_for("omni", max_video_frames=4), video_part(files.video(20, rate=2, sound="aac"))
        outcome = sanitizer.chat(user(short, video_part(MINUTE)), **self.HEARD)
        assert outcome.refusal == (400, "context_length_exceeded", "messages[0].content[0]")
        outcome = sanitizer.chat(user(short), assistant(), user(video_part(MINUTE)), **self.HEARD)
        assert "image_evicted" in outcome.fixes
        assert sanitizer.last["mm_processor_kwargs"]["fps"] == pytest.approx(4 / 60, abs=1e-5)
