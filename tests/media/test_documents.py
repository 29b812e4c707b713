"""PDFs, videos and sound."""

import base64

import pytest

from proxy.media import video
from tests.support import files
from tests.support.files import BLUE, RED
from tests.support.requests import (
    close_to,
    data_url,
    image_part,
    images_in,
    outline,
    parts_in,
    picture_url,
    sizes_in,
    user,
)
from tests.support.videos import video_part

PDF = files.pdf(RED, BLUE)
FRAMES = [picture_url(640, 360, (2 * index,) * 3, "PNG") for index in range(100)]


def file_part(data):
    return {"type": "file", "file": {"filename": "a.pdf", "file_data": data_url(data, "application/pdf")}}


def frame_numbers(body):
    return [round(picture.convert("L").getpixel((9, 9)) / 2) for picture in images_in(body)]


@pytest.mark.parametrize(
    "part",
    [
        file_part(PDF),
        {"type": "input_file", "file_data": base64.b64encode(PDF).decode()},
        {"type": "document", "source": {"type": "base64", "data": base64.b64encode(PDF).decode()}},
        image_part(data_url(PDF)),
    ],
)
def test_a_pdf_becomes_its_pages_within_the_budget(sanitizer_for, part):
    sanitizer = sanitizer_for()
    assert "pdf_rendered" in sanitizer.chat(user("Read ", part, " now")).fixes
    assert outline(sanitizer.last["messages"][0]) == "Read Page 1 of 2:@Page 2 of 2:@ now"
    assert sizes_in(sanitizer.last) == [(924, 1204)] * 2
    assert [
        close_to(page.getpixel((99, 99)), c) for page, c in zip(images_in(sanitizer.last), [RED, BLUE], strict=True)
    ] == [True] * 2


def test_pdf_limits_and_faults(sanitizer_for):
    sanitizer = sanitizer_for(max_pdf_pages=2, context=32768)
    refused = sanitizer.chat(user(file_part(files.pdf(RED, RED, RED))))
    assert (refused.refusal[1:], "3 pages" in refused.message) == (
        ("too_many_images", "messages[0].content[0]"),
        True,
    )
    assert "truncated or corrupt" in sanitizer.chat(user(file_part(PDF[:200]))).message
    sanitizer.chat(user(file_part(files.blank_pdf(14_000, 14_000))))
    assert sizes_in(sanitizer.last) == [(2560, 2560)]


# Each video is made only when its test runs, or every worker would encode them all.
@pytest.mark.parametrize(
    "make_part",
    [
        lambda: {"type": "video", "video": FRAMES},
        lambda: {
            "type": "video_url",
            "video_url": {"url": "data:video/jpeg;base64," + ",".join(f.partition(",")[2] for f in FRAMES)},
        },
        lambda: video_part(files.video(100, (640, 360))),
        lambda: video_part(files.video(100, (640, 360), codec="libx264")),
        lambda: video_part(files.video(100, (640, 360), "webm", "libvpx")),
        lambda: video_part(files.video(100, (640, 360), "avi")),
    ],
    ids=["list", "video/jpeg", "mp4", "h264", "webm", "avi"],
)
def test_a_video_is_evenly_sampled_and_resized_to_the_budget(sanitizer_for, make_part):
    sanitizer = sanitizer_for(kind="lmdeploy", context_length=4096)
    assert {"video_sampled", "video_converted", "image_resized"} <= sanitizer.chat(user(make_part())).fixes
    assert sizes_in(sanitizer.last) == [(476, 280)] * 16
    assert all(abs(number - index * 99 / 15) <= 5 for index, number in enumerate(frame_numbers(sanitizer.last)))


def test_frames_that_go_as_images_keep_to_the_image_limit(sanitizer_for):
    sanitizer = sanitizer_for(kind="lmdeploy", max_images=4)
    sanitizer.chat(user({"type": "video", "video": FRAMES}))
    assert frame_numbers(sanitizer.last) == [0, 33, 66, 99]


def test_a_phones_sideways_video_is_turned_upright(sanitizer_for):
    sanitizer = sanitizer_for(kind="lmdeploy")
    sanitizer.chat(user(video_part(files.video(2, rotation=90))))
    assert sizes_in(sanitizer.last) == [(120, 160)] * 2


def test_a_broken_video_or_a_playlist_is_refused(sanitizer_for):
    sanitizer = sanitizer_for()
    for data in (files.video(5)[:300], b"#EXTM3U\n#EXTINF:1,\nother.ts\n"):
        assert sanitizer.chat(user(video_part(data))).refusal == (400, "invalid_media", "messages[0].content[0]")


def test_without_the_extra_a_video_file_passes_inline_and_is_reported(sanitizer_for, monkeypatch):
    monkeypatch.setattr(video, "available", lambda: False)
    sanitizer = sanitizer_for()
    part = video_part(files.video(5))
    assert (sanitizer.chat(user(part)).fixes, parts_in(sanitizer.last)) == ({"video_unbudgeted"}, [part])


def test_sound_and_video_urls_are_made_inline(sanitizer_for, site, web):
    sanitizer = sanitizer_for(allow_media_host=["127.0.0.1"])
    site.files |= {"/a": b"RIFF\0\0\0\0WAVEfmt ", "/v": files.video(1)}
    inline = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    sanitizer.chat(user({"type": "audio_url", "audio_url": {"url": f"{web}/a"}}, inline, {"video_url": f"{web}/v"}))
    assert parts_in(sanitizer.last)[:2] == [
        {"type": "audio_url", "audio_url": {"url": data_url(site.files["/a"], "audio/wav")}},
        inline,
    ]
    assert sizes_in(sanitizer.last) == [(160, 120)]
