from tests.support import files
from tests.support.files import BLUE, RED
from tests.support.requests import (
    assistant,
    data_url,
    image,
    image_part,
    outline,
    user,
)
from tests.support.videos import video_part

PDF = files.pdf(RED, BLUE)


def test_a_malformed_attachment_in_the_history_becomes_a_note(sanitizer_for):
    sanitizer = sanitizer_for()
    broken = [
        image_part(""),
        {"type": "image_url", "image_url": None},
        image(min_pixels=0),
        {"type": "file", "file": {"file_id": "f"}},
    ]
    assert sanitizer.chat(user(*broken), assistant(), user("And?")).fixes == {"media_unreadable"}
    assert outline(sanitizer.last["messages"][0]) == "[attachment could not be read]\n" * 4


def file_part(data):
    return {"type": "file", "file": {"filename": "a.pdf", "file_data": data_url(data, "application/pdf")}}


def test_a_history_of_videos_gives_way_to_the_limit_on_frames(sanitizer_for):
    sanitizer = sanitizer_for(kind="lmdeploy", max_media_parts=8)
    assert "image_evicted" in sanitizer.chat(*[user(video_part(files.video(4))), assistant()] * 3, user("And?")).fixes


def test_pages_count_towards_the_image_limit(sanitizer_for):
    sanitizer = sanitizer_for(max_images=2, context=32768)
    sanitizer.chat(user(file_part(PDF)), assistant(), user(file_part(PDF)))
    assert [outline(message) for message in sanitizer.last["messages"]] == [
        "[image omitted]\n" * 2,
        "Noted.",
        "Page 1 of 2:@Page 2 of 2:@",
    ]
