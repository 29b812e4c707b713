"""What each convention makes of a resize. tests/reply/test_coordinates.py has the mapping itself."""

import json

import pytest

from tests.support.engine import completion
from tests.support.requests import fixes_of, image, outline, sizes_in, user

PAGE = image(1680, 2240)


@pytest.mark.parametrize(
    ("model", "flags", "picture", "is_reported"),
    [
        ("novel", {}, PAGE, True),
        ("novel", {}, image(), False),
        ("novel", {"coordinates": "relative"}, PAGE, False),
        ("novel", {"coordinates": "off"}, PAGE, False),
        ("qwen3", {}, PAGE, False),
    ],
)
def test_a_resize_is_pointed_out_where_the_convention_is_unknown(sanitizer_for, model, flags, picture, is_reported):
    outcome = sanitizer_for(model, max_image_tokens=258, **flags).chat(user(picture))
    assert ("coordinates_unmapped" in outcome.fixes) == is_reported


def test_a_layouts_boxes_are_mapped_and_the_pages_own_text_is_not(start):
    proxy, engine = start("dots")

    def layout(body):
        text = json.dumps([{"bbox": [0, 0, *sizes_in(body)[0]], "text": "pyautogui.click(100, 200)"}])
        return completion(text.removeprefix(body["messages"][-1]["content"] if body["messages"][1:] else ""))

    engine.reply = layout
    response = proxy.chat(user(PAGE, "Bounding Box:\n[0, 0, 1680, 2240]"))
    assert sizes_in(engine.requests[0])[0][0] < 1680
    assert outline(engine.requests[0]["messages"][0]).endswith("[0, 0, 1680, 2240]")
    blocks = json.loads(response.json()["choices"][0]["message"]["content"])
    assert blocks == [{"bbox": [0, 0, 1680, 2240], "text": "pyautogui.click(100, 200)"}]


def test_a_whole_reply_without_a_coordinate_is_not_reported_as_mapped(start):
    proxy, _ = start(max_image_tokens=258)
    response = proxy.chat(user(PAGE))
    assert "coordinates_mapped" not in fixes_of(response)
    assert response.headers["x-vlm-proxy-coordinates"].endswith("->1680x2240")
