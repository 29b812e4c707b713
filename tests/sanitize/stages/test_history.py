from itertools import chain

import pytest

from tests.support import files
from tests.support.files import BLUE, RED
from tests.support.requests import (
    assistant,
    calling,
    data_url,
    image,
    image_part,
    images_in,
    outline,
    said,
    tool_result,
    user,
)
from tests.support.routes import on_every_route
from tests.support.videos import video_part

PDF = files.pdf(RED, BLUE)
SVG = image_part(data_url(b'<svg xmlns="http://www.w3.org/2000/svg"/>', "image/svg+xml"))
UNREADABLE = "[attachment could not be read]"


def test_a_malformed_attachment_in_the_history_becomes_a_note(sanitizer_for):
    sanitizer = sanitizer_for()
    broken = [
        image_part(""),
        {"type": "image_url", "image_url": None},
        image(min_pixels=0),
        {"type": "file", "file": {"file_id": "f"}},
    ]
    assert sanitizer.chat(user(*broken), assistant(), user("And?")).fixes == {"media_unreadable"}
    assert [line.startswith(UNREADABLE) for line in outline(sanitizer.last["messages"][0]).splitlines()] == [True] * 4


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


def colours_in(body):
    return [picture.convert("RGB").getpixel((0, 0)) for picture in images_in(body)]


def shade(level, size=64):
    return image(size, size, (level, 0, 0), "PNG")


def zooming(crops, size=64):
    """A photo with the shade 0, and then a tool's crops with the shades 1, 2 and so on."""
    turns = [[calling(), tool_result(shade(number, size))] for number in range(1, crops + 1)]
    return [user(shade(0, size), "What does the sign say?"), *chain.from_iterable(turns)]


@on_every_route
def test_what_a_tool_returns_is_never_refused(sanitizer_for, route):
    sanitizer = sanitizer_for()
    outcome = sanitizer.on(route, user("Open the logo."), calling(), tool_result(SVG))
    assert (outcome.fixes - {"part_normalized"}, outcome.text.count(UNREADABLE)) == ({"media_unreadable"}, 1)


@on_every_route
def test_only_the_last_user_message_is_refused(sanitizer_for, route):
    sanitizer = sanitizer_for()
    assert sanitizer.on(route, user("Hi"), user(SVG)).refusal[1] == "invalid_media"
    assert sanitizer.on(route, user(SVG), assistant("It shows")).refusal[1] == "invalid_media"
    assert UNREADABLE in sanitizer.on(route, user(SVG), user("Never mind.")).text
    assert UNREADABLE in sanitizer.on(route, said("system", SVG), user("Hi")).text


@on_every_route
def test_too_many_tool_images_are_refused_until_the_user_writes_again(sanitizer_for, route):
    sanitizer, messages = sanitizer_for(max_images=4), [user("Go"), calling(), tool_result(*map(shade, range(5)))]
    refused = sanitizer.on(route, *messages)
    assert (refused.refusal[1], "--max-images" in refused.message) == ("too_many_images", True)
    outcome = sanitizer.on(route, *messages, user("Never mind."))
    assert [fix.code for fix in outcome.call.fixes].count("image_evicted") == 1
    assert len(outcome.call.plan.visuals) == 4


def test_tool_images_that_no_context_could_hold_are_refused_until_the_user_writes_again(sanitizer_for):
    sanitizer = sanitizer_for(context=1024)
    messages = [user("Go"), calling(), tool_result(*(shade(number, 448) for number in range(8)))]
    assert sanitizer.chat(*messages).refusal[1] == "context_length_exceeded"
    assert "image_evicted" in sanitizer.chat(*messages, user("Never mind.")).fixes
    assert colours_in(sanitizer.last) == [(6, 0, 0), (7, 0, 0)]


def test_a_history_over_the_limit_on_parts_is_evicted_before_it_is_fetched(sanitizer_for):
    sanitizer = sanitizer_for(max_media_parts=2)
    crowded = user(image_part("file:///first.png"), shade(1), shade(2))
    assert sanitizer.chat(crowded).refusal[1] == "too_many_images"
    assert sanitizer.chat(crowded, user("And?")).fixes == {"image_evicted"}


@pytest.mark.parametrize(("limits", "size"), [({"max_images": 3}, 64), ({"context": 1500}, 448)], ids=str)
def test_pinned_images_outlast_the_crops(sanitizer_for, limits, size):
    plain, pinning = sanitizer_for(**limits), sanitizer_for(pin_images=1, **limits)
    for crops in range(5, 9):
        plain.chat(*zooming(crops, size))
        assert "image_evicted" in pinning.chat(*zooming(crops, size)).fixes
        first, *_, last = colours_in(pinning.last)
        assert (first, last, first in colours_in(plain.last)) == ((0, 0, 0), (crops, 0, 0), False)


def test_a_pinned_image_gives_way_to_the_newest_turn(sanitizer_for):
    sanitizer = sanitizer_for(pin_images=1, max_images=1)
    sanitizer.chat(*zooming(2))
    assert colours_in(sanitizer.last) == [(2, 0, 0)]
