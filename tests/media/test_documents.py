"""PDFs, videos and sound."""

import base64

import pytest

from proxy.media import video
from tests.support import files
from tests.support.files import BLUE, RED
from tests.support.requests import (
    close_to,
    data_url,
    error_of,
    fixes_of,
    image_part,
    images_in,
    message_of,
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
def test_a_pdf_becomes_its_pages_within_the_budget(start, part):
    proxy, engine = start()
    assert "pdf_rendered" in fixes_of(proxy.chat(user("Read ", part, " now")))
    assert (outline(engine.last["messages"][0]), sizes_in(engine.last)) == ("Read @@ now", [(924, 1204)] * 2)
    assert [
        close_to(page.getpixel((99, 99)), c) for page, c in zip(images_in(engine.last), [RED, BLUE], strict=True)
    ] == [True] * 2


def test_pdf_limits_and_faults(start):
    proxy, engine = start(max_pdf_pages=2, context=32768)
    refused = proxy.chat(user(file_part(files.pdf(RED, RED, RED))))
    assert (error_of(refused)[1:], "3 pages" in message_of(refused)) == (
        ("too_many_images", "messages[0].content[0]"),
        True,
    )
    assert "truncated or corrupt" in message_of(proxy.chat(user(file_part(PDF[:200]))))
    proxy.chat(user(file_part(files.blank_pdf(14_000, 14_000))))
    assert sizes_in(engine.last) == [(2560, 2560)]


def test_a_pdf_that_takes_too_long_is_refused_and_the_next_one_works(start, monkeypatch):
    proxy, _ = start()
    with monkeypatch.context() as patched:
        patched.setattr("proxy.media.pdf.PAGE_TIMEOUT", 0.001)
        assert "could not be drawn" in message_of(proxy.chat(user(file_part(files.pdf(BLUE)))))
    assert proxy.chat(user(file_part(PDF))).status_code == 200


@pytest.mark.parametrize(
    "part",
    [
        {"type": "video", "video": FRAMES},
        {
            "type": "video_url",
            "video_url": {"url": "data:video/jpeg;base64," + ",".join(f.partition(",")[2] for f in FRAMES)},
        },
        video_part(files.video(100, (640, 360))),
        video_part(files.video(100, (640, 360), codec="libx264")),
        video_part(files.video(100, (640, 360), "webm", "libvpx")),
        video_part(files.video(100, (640, 360), "avi")),
    ],
    ids=["list", "video/jpeg", "mp4", "h264", "webm", "avi"],
)
def test_a_video_is_evenly_sampled_and_resized_to_the_budget(start, part):
    proxy, engine = start(kind="lmdeploy", context_length=4096)
    assert {"video_sampled", "video_converted", "image_resized"} <= fixes_of(proxy.chat(user(part)))
    assert sizes_in(engine.last) == [(476, 280)] * 16
    assert all(abs(number - index * 99 / 15) <= 5 for index, number in enumerate(frame_numbers(engine.last)))


def test_frames_that_go_as_images_keep_to_the_image_limit(start):
    proxy, engine = start(kind="lmdeploy", max_images=4)
    proxy.chat(user({"type": "video", "video": FRAMES}))
    assert frame_numbers(engine.last) == [0, 33, 66, 99]


def test_a_phones_sideways_video_is_turned_upright(start):
    proxy, engine = start(kind="lmdeploy")
    proxy.chat(user(video_part(files.video(2, rotation=90))))
    assert sizes_in(engine.last) == [(120, 160)] * 2


def test_a_broken_video_or_a_playlist_is_refused(start):
    proxy, _ = start()
    for data in (files.video(5)[:300], b"#EXTM3U\n#EXTINF:1,\nother.ts\n"):
        assert error_of(proxy.chat(user(video_part(data)))) == (400, "invalid_media", "messages[0].content[0]")


def test_without_the_extra_a_video_file_passes_inline_and_is_reported(start, monkeypatch):
    monkeypatch.setattr(video, "available", lambda: False)
    proxy, engine = start()
    part = video_part(files.video(5))
    assert (fixes_of(proxy.chat(user(part))), parts_in(engine.last)) == ({"video_unbudgeted"}, [part])


def test_sound_and_video_urls_are_made_inline(start, site, web):
    proxy, engine = start(allow_media_host=["127.0.0.1"])
    site.files |= {"/a": b"RIFF\0\0\0\0WAVEfmt ", "/v": files.video(1)}
    inline = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    proxy.chat(user({"type": "audio_url", "audio_url": {"url": f"{web}/a"}}, inline, {"video_url": f"{web}/v"}))
    assert parts_in(engine.last)[:2] == [
        {"type": "audio_url", "audio_url": {"url": data_url(site.files["/a"], "audio/wav")}},
        inline,
    ]
    assert sizes_in(engine.last) == [(160, 120)]
