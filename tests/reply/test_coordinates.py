import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.conversation import Size
from proxy.coordinates import Mapper, Scale, mapped
from tests.support.engine import chunk, completion, events_of, stream, streamed_text
from tests.support.requests import assistant, calling, fixes_of, image, said, sizes_in, tool_call, user

SCALE = Scale(Size(100, 100), Size(200, 300))
SCREEN, UNAIDED = image(3840, 2160), (3836, 2156)  # the engine rounds to cells of 28
FORMS = [
    (
        '[{"bbox_2d": [1, 2, 3, 4], "label": "5 cats"}, {"point_2d":[10,20]}]',
        '[{"bbox_2d": [2, 6, 6, 12], "label": "5 cats"}, {"point_2d":[20,60]}]',
    ),
    (
        '{"point_2d": [\n  [1, 1],\n  [2.5, 2.5]\n], "n": [7, 7]}',
        '{"point_2d": [\n  [2, 3],\n  [5.0, 7.5]\n], "n": [7, 7]}',
    ),
    (r'"{\"bbox_2d\": [1, 1, 1, 1]}"', r'"{\"bbox_2d\": [2, 3, 2, 3]}"'),
    ("<|box_start|>(1,1),(2,2)<|box_end|> 9", "<|box_start|>(2,3),(4,6)<|box_end|> 9"),
    ("click(point=[10,10], 5) in 3 s", "click(point=[20,30], 5) in 3 s"),
    ("drag(start_box='(1,1)', end_box='(2,2)')", "drag(start_box='(2,3)', end_box='(4,6)')"),
    ("click(point='<point>10 10</point>') 4", "click(point='<point>20 30</point>') 4"),
    ("pyautogui.moveTo(x=10, y=10, duration=2)", "pyautogui.moveTo(x=20, y=30, duration=2)"),
    ('<points x1="10" y1="10" alt="3">3</points>', '<points x1="20" y1="30" alt="3">3</points>'),
    ('<p data-bbox="1 1 2 2">7</p>', '<p data-bbox="2 3 4 6">7</p>'),
    (
        '{"action": "swipe", "coordinate": [1, 1], "coordinate2": [2, 2], "time": 3}',
        '{"action": "swipe", "coordinate": [2, 3], "coordinate2": [4, 6], "time": 3}',
    ),
]
OTHERS = [
    "The point (3, 4), x=5, in 2024; coordinate: [1, 2]",
    '{"x": 3, "y": 4, "box": [1, 2]}',
    '{"point_2d": [0.5, 0.25]}',
    "plot(x=3, y=4)",
    "p = Point(x=300, y=400); compress(x=50); remove(x=1)",
]


@pytest.mark.parametrize(("text", "expected"), [*FORMS, *((text, text) for text in OTHERS)])
def test_known_forms_are_mapped_and_other_numbers_are_not(text, expected):
    assert mapped(text, SCALE) == expected


@given(st.lists(st.sampled_from([*FORMS, ("word " * 100, "word " * 100)]), max_size=6), st.integers(1, 9))
def test_mapping_does_not_depend_on_how_the_text_is_split(forms, width):
    text, expected = (" ".join(form[side] for form in forms) for side in (0, 1))
    mapper = Mapper(SCALE)
    assert (
        "".join(mapper.feed(text[i : i + width], False) for i in range(0, len(text), width)) + mapper.feed("", True)
        == expected
    )


def test_a_long_list_of_points_is_mapped_to_its_end():
    mapper = Mapper(SCALE)
    assert "".join(mapper.feed(c, False) for c in json.dumps({"point_2d": [[1, 1]] * 200})) == json.dumps(
        {"point_2d": [[2, 3]] * 200}
    )


def test_only_the_digits_of_a_coordinate_are_held_back():
    mapper = Mapper(SCALE)
    assert [mapper.feed(piece, False) for piece in ("In 20", '24 "point_2d": [1', "0, ")] == [
        "In 20",
        '24 "point_2d": [',
        "20, ",
    ]


def test_x_and_y_are_pixels_only_in_a_pointing_tool():
    assert [mapped('{"x": 3, "y": 4}', SCALE, tool) for tool in ("left_click", "doubleTap", "create_appointment")] == [
        '{"x": 6, "y": 12}',
        '{"x": 6, "y": 12}',
        '{"x": 3, "y": 4}',
    ]


def pointing_at(share, prompt_tokens=None):
    """A model that points at a place in whatever it was shown last."""

    def reply(body):
        point = [round(part * side) for part, side in zip(share, sizes_in(body)[-1], strict=True)]
        text, call = json.dumps({"point_2d": point}), tool_call(arguments=json.dumps({"coordinate": point}))
        if not body.get("stream"):
            return completion(text, prompt_tokens=prompt_tokens, tool_calls=[call])
        usage = {"usage": {"prompt_tokens": prompt_tokens}}
        return stream(*(chunk(letter) | usage for letter in text), chunk(finish="stop"), {"choices": [], **usage})

    return reply


@pytest.mark.parametrize("flags", [{}, {"max_image_tokens": 258}])
def test_a_click_on_a_4k_screenshot_lands_within_4_px(start, flags):
    proxy, engine = start(**flags)
    for share in [(0.013, 0.977), (0.5003, 0.3331), (0.9991, 0.0713)]:
        engine.reply = pointing_at(share)
        response = proxy.chat(user(image(), SCREEN))
        message = response.json()["choices"][0]["message"]
        points = [
            json.loads(message["content"])["point_2d"],
            json.loads(message["tool_calls"][0]["function"]["arguments"])["coordinate"],
        ]
        points.append(json.loads(streamed_text(proxy.chat(user(SCREEN), stream=True)))["point_2d"])
        assert all(
            abs(got - part * side) <= 4
            for point in points
            for got, part, side in zip(point, share, UNAIDED, strict=True)
        )
    width, height = sizes_in(engine.requests[-2])[-1]
    assert response.headers["x-vlm-proxy-coordinates"] == f"messages[0].content[1]={width}x{height}->3836x2156"
    assert "coordinates_mapped" in fixes_of(response)


def test_the_history_is_mapped_back_by_the_image_that_each_message_spoke_of(start):
    proxy, engine = start(max_image_tokens=258)
    corner, click = '{"point_2d": [3836, 2156]}', tool_call(arguments='{"coordinate": [3836, 2156]}')
    proxy.chat(
        said("system", corner),
        user(SCREEN),
        calling(click) | {"content": corner},
        user(image()),
        assistant(corner),
        user("And?"),
    )
    system, _, first, _, second, _ = engine.last["messages"]
    assert (system["content"], first["content"], second["content"]) == (corner, '{"point_2d": [588, 336]}', corner)
    assert first["tool_calls"][0]["function"]["arguments"] == '{"coordinate": [588, 336]}'


def test_a_turn_whose_image_was_evicted_stays_in_the_same_pixels(start):
    proxy, engine = start(max_image_tokens=258, max_images=1)
    proxy.chat(user(SCREEN), assistant('{"point_2d": [3836, 2156]}'), user(SCREEN))
    assert engine.last["messages"][1]["content"] == '{"point_2d": [588, 336]}'


@pytest.mark.parametrize("streamed", [False, True])
def test_while_the_counts_disagree_nothing_is_mapped(start, caplog, streamed):
    proxy, engine = start(max_image_tokens=258)
    for counted, expected, code in [(100, 588, "coordinates_unmapped"), (265, 3836, "coordinates_mapped")]:
        engine.reply = pointing_at((1, 1), counted)
        response = proxy.chat(user(SCREEN), stream=streamed)
        text = streamed_text(response) if streamed else response.json()["choices"][0]["message"]["content"]
        assert (json.loads(text)["point_2d"][0], fixes_of(response)) == (expected, {"image_resized", code})
        assert not (streamed and any(event.get("usage") for event in events_of(response)))
    assert "coordinates are not mapped" in caplog.text


def test_one_clients_odd_request_goes_unmapped_and_affects_no_other(start):
    proxy, engine = start(kind="lmdeploy", max_image_tokens=258)
    for counted, question, fields in [
        (100, user(SCREEN), {"mm_processor_kwargs": {"size": 1}}),
        (1900, user(SCREEN, "a " * 1000), {}),
    ]:
        engine.reply = pointing_at((1, 1), counted)
        assert "coordinates_unmapped" in fixes_of(proxy.chat(question, **fields))
        engine.reply = pointing_at((1, 1))
        assert streamed_text(proxy.chat(user(SCREEN), stream=True)) == '{"point_2d": [3836, 2156]}'


@pytest.mark.parametrize(("model", "flags"), [("qwen3", {}), ("qwen", {"disable": ["coordinates"]})])
def test_relative_coordinates_are_left_alone_and_mapping_can_be_turned_off(start, model, flags):
    proxy, engine = start(model, **flags)
    engine.reply = lambda _: completion('{"point_2d": [500, 500]}')
    assert proxy.create(user(SCREEN)).choices[0].message.content == '{"point_2d": [500, 500]}'
