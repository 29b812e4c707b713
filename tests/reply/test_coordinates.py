import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.core.conversation import Size
from proxy.models import profile
from proxy.models.coordinate_forms import default_forms
from proxy.reply.coordinates import Mapper, Scale, mapped
from tests.support.engine import chunk, completion, events_of, refusal, stream, streamed_text
from tests.support.requests import assistant, calling, fixes_of, image, said, sizes_in, tool_call, user

SCALE = Scale(Size(100, 100), Size(200, 300), default_forms().with_bare(True))
TOOLS = [{"type": "function", "function": {"name": "click", "description": "Click at a pixel of the screen."}}]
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
    ("pyautogui.click(10, 20)", "pyautogui.click(20, 60)"),
    ("pyautogui.click(10, y=20)", "pyautogui.click(20, y=60)"),
    ("mouse.moveTo(10, 20); move_to(1, 2)", "mouse.moveTo(20, 60); move_to(2, 6)"),
    ("pyautogui.click(10, 20, 2, 1)", "pyautogui.click(20, 60, 2, 1)"),
    (
        "pyautogui.moveTo(10,20); pyautogui.dragTo(30, 30, 2.0)",
        "pyautogui.moveTo(20,60); pyautogui.dragTo(60, 90, 2.0)",
    ),
    ("pyautogui.scroll(-5, 10, 20); pyautogui.scroll(5)", "pyautogui.scroll(-5, 20, 60); pyautogui.scroll(5)"),
    ("pyautogui.hscroll(5, x=10.0, y=20.0)", "pyautogui.hscroll(5, x=20.0, y=60.0)"),
    ("pyautogui.drag(-10, 20, 1, 2)", "pyautogui.drag(-20, 60, 1, 2)"),
    ("Click(10, 20) computer.triple_click((10, 20), 3)", "Click(20, 60) computer.triple_click((20, 60), 3)"),
    ("swipe(1, 2, 3, 4, 50) drag((1, 2), (3, 4), 5)", "swipe(2, 6, 6, 12, 50) drag((2, 6), (6, 12), 5)"),
    ("mobile.swipe(from_coord=[1, 2], to_coord=[3, 4])", "mobile.swipe(from_coord=[2, 6], to_coord=[6, 12])"),
    (r'{"code": "wait()\nclick(10, 20)"}', r'{"code": "wait()\nclick(20, 60)"}'),
    ("Click the Save button at (10, 20).", "Click the Save button at (20, 60)."),
    ('{"action": "click_absolute", "x": 10, "y": 20}', '{"action": "click_absolute", "x": 20, "y": 60}'),
    ('{"y": 20, "x": 10, "n": 2, "action": "tap"}', '{"y": 60, "x": 20, "n": 2, "action": "tap"}'),
    ("{'action': 'CLICK', 'position': [10, 20]}", "{'action': 'CLICK', 'position': [20, 60]}"),
    (
        '{"action": "write_element_abs", "content": "' + "7 words " * 90 + '", "x": 10, "y": 20}',
        '{"action": "write_element_abs", "content": "' + "7 words " * 90 + '", "x": 20, "y": 60}',
    ),
    (
        '<tool_call>{"name": "click", "arguments": {"x": 10, "y": 20}}</tool_call> {"x": 10, "y": 20}',
        '<tool_call>{"name": "click", "arguments": {"x": 20, "y": 60}}</tool_call> {"x": 10, "y": 20}',
    ),
    (
        '{"type": "scroll", "x": 10, "y": 20, "scroll_y": -30}',
        '{"type": "scroll", "x": 20, "y": 60, "scroll_y": -90}',
    ),
    ('{"bbox_2d": [-1, 0, 101, 100]}', '{"bbox_2d": [-2, 0, 202, 300]}'),
    ('{"point_2d": [[10, 500], [10, 20]]}', '{"point_2d": [[10, 500], [20, 60]]}'),
    (json.dumps({"point_2d": [10, 20] * 150}), json.dumps({"point_2d": [20, 60] * 150})),
    (
        '{"action": "click", "x": 10, "y": 20, "text": "x=500"}',
        '{"action": "click", "x": 20, "y": 60, "text": "x=500"}',
    ),
    (
        "<points " + " ".join(f'x{n}="10" y{n}="20"' for n in range(1, 70)) + ">7</points>",
        "<points " + " ".join(f'x{n}="20" y{n}="60"' for n in range(1, 70)) + ">7</points>",
    ),
]
WHOLE_ANSWERS = [
    ("(10,20)", "(20,60)"),
    (" [10, 20, 30, 40].\n", " [20, 60, 60, 120].\n"),
    ('```json\n{"x": 10, "y": 20}\n```', '```json\n{"x": 20, "y": 60}\n```'),
    ("<think>Row 2.</think>\n(10, 20)", "<think>Row 2.</think>\n(20, 60)"),
    ("It is 2nd. <answer>[10, 20]</answer>", "It is 2nd. <answer>[20, 60]</answer>"),
]
OTHERS = [
    "The point (3, 4), x=5, in 2024; coordinate: [1, 2]",
    '{"x": 3, "y": 4, "box": [1, 2]}',
    '{"point_2d": [0.5, 0.25]}',
    "plot(x=3, y=4)",
    "ctx.moveTo(10, 20); ctx.lineTo(10, 20);",
    '{"bbox": [2.22, 48.81, 2.47, 48.9]}',
    "p = Point(x=300, y=400); compress(x=50); remove(x=1)",
    '{"coordinate": [48.8584, 2.2945]}',
    '{"coordinate": [48, 2.29]}',
    '{"action": "move", "x": 40.7, "y": 74.0}',
    '{"coordinate": [40, -74]}',
    '{"coordinate": [-1, -1]}',
    '{"coordinate": [10, 500]}',
    '{"bbox_2d": [10, 20, 30, 999]}',
    "click(x=10, y=500) click(x=0.5, y=1) click(12) click(10%, 20%) compress(10, 20)",
    '[{"name": "Mobile", "x": 10, "y": 20}, {"action": "plot", "x": 10, "y": 20}]',
    "The vertex is at (10, 20).",
    "(10, 20) is the vertex.",
    "(3, 4)",
    "[10, 20, 30]",
    "[10] Smith, 20",
    "(48.8584, 2.2945)",
    '{"x": 10, "y": 20, "z": 30}',
]
EVERY_CASE = [*FORMS, *WHOLE_ANSWERS, *((text, text) for text in OTHERS)]


def in_pieces(text, widths):
    """Maps the text as a stream whose chunks have these lengths, over and over."""
    mapper, out, lengths = Mapper(SCALE), [], itertools.cycle(widths)
    while text:
        length = next(lengths)
        out.append(mapper.feed(text[:length], False))
        text = text[length:]
    return "".join(out) + mapper.feed("", True)


@pytest.mark.parametrize(("text", "expected"), EVERY_CASE)
def test_known_forms_are_mapped_and_other_numbers_are_not(text, expected):
    assert mapped(text, SCALE) == expected
    assert {in_pieces(text, [width]) for width in (1, 2, 3, 7)} == {expected}


@pytest.mark.parametrize(("text", "expected"), [*FORMS, *WHOLE_ANSWERS])
def test_an_answer_that_comes_back_in_the_history_is_what_the_model_wrote(text, expected):
    assert mapped(expected, SCALE.reversed()) == text


@given(
    st.lists(st.tuples(st.sampled_from(EVERY_CASE), st.integers(0, 40), st.integers(1, 500)), max_size=8),
    st.lists(st.integers(1, 30), min_size=1, max_size=5),
)
def test_broken_forms_are_also_mapped_alike_however_they_are_split(fragments, widths):
    text = "".join(case[0][start : start + length] for case, start, length in fragments)
    assert in_pieces(text, widths) == mapped(text, SCALE)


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


def test_only_an_unfinished_point_is_held_back():
    mapper = Mapper(SCALE)
    assert [mapper.feed(piece, False) for piece in ("In 20", '24 "point_2d": [1', "0, ", "5] or 3")] == [
        "In 20",
        '24 "point_2d": [',
        "",
        "20, 15] or 3",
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


def test_a_long_reply_is_mapped_while_other_requests_are_served(start, monkeypatch):
    proxy, engine = start(max_image_tokens=258)
    engine.reply = lambda _: completion('{"point_2d": [588, 336]}' * 500, prompt_tokens=None)
    feed, meanwhile = Mapper.feed, []

    def feed_after_another_request(*arguments):
        meanwhile.append(proxy.get("/healthz").status_code)
        return feed(*arguments)

    monkeypatch.setattr(Mapper, "feed", feed_after_another_request)
    reply = proxy.chat(user(SCREEN)).json()
    assert reply["choices"][0]["message"]["content"] == '{"point_2d": [3836, 2156]}' * 500
    assert set(meanwhile) == {200}


def test_the_history_is_mapped_back_by_the_image_that_each_message_spoke_of(sanitizer_for):
    sanitizer = sanitizer_for(max_image_tokens=258)
    corner, click = '{"point_2d": [3836, 2156]}', tool_call(arguments='{"coordinate": [3836, 2156]}')
    sanitizer.chat(
        said("system", corner),
        user(SCREEN),
        calling(click) | {"content": corner},
        user(image()),
        assistant(corner),
        user("And?"),
    )
    system, _, first, _, second, _ = sanitizer.last["messages"]
    assert (system["content"], first["content"], second["content"]) == (corner, '{"point_2d": [588, 336]}', corner)
    assert first["tool_calls"][0]["function"]["arguments"] == '{"coordinate": [588, 336]}'


def test_a_turn_whose_image_was_evicted_stays_in_the_same_pixels(sanitizer_for):
    sanitizer = sanitizer_for(max_image_tokens=258, max_images=1)
    sanitizer.chat(user(SCREEN), assistant('{"point_2d": [3836, 2156]}'), user(SCREEN))
    assert sanitizer.last["messages"][1]["content"] == '{"point_2d": [588, 336]}'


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


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("qwen3", {}),
        ("qwen", {"disable": ["coordinates"]}),
        ("qwen", {"coordinates": "relative"}),
        ("qwen", {"coordinates": "off"}),
    ],
)
def test_relative_coordinates_are_left_alone_and_mapping_can_be_turned_off(start, model, flags):
    proxy, engine = start(model, **flags)
    engine.reply = lambda _: completion('{"point_2d": [500, 500]}')
    assert proxy.create(user(SCREEN)).choices[0].message.content == '{"point_2d": [500, 500]}'


def test_the_operator_can_say_that_a_fine_tune_answers_in_pixels(start):
    proxy, engine = start("qwen3", coordinates="pixels", max_image_tokens=258)
    engine.reply = pointing_at((1, 1))
    assert proxy.create(user(SCREEN)).choices[0].message.content == '{"point_2d": [3840, 2176]}'


def test_a_profiles_own_form_is_mapped_in_the_reply_and_in_the_history(start, tmp_path):
    (tmp_path / "tuned.yaml").write_text("extends: qwen2.5-vl\ncoordinate_forms: [ui-tars, {keys: [target]}]")
    proxy, engine = start(profiles_dir=tmp_path, max_image_tokens=258)
    written = '{"target": [588, 336], "point_2d": [588, 336]} <point>588 336</point>'
    engine.reply = lambda _: completion(written)
    answer = proxy.create(user(SCREEN)).choices[0].message.content
    assert answer == '{"target": [3836, 2156], "point_2d": [588, 336]} <point>3836 2156</point>'
    proxy.chat(user(SCREEN), assistant(answer), user("And?"))
    assert engine.last["messages"][1]["content"] == written


def test_small_fractions_in_a_box_or_a_click_are_no_degrees():
    assert mapped('{"bbox_2d": [10.2, 20.7, 30.1, 40.9]}', SCALE) == '{"bbox_2d": [20.5, 62.0, 60.0, 122.5]}'
    assert mapped("click(10.2, 20.7)", SCALE) == "click(20.5, 62.0)"


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("List the values of the two bars as a JSON array.", "[588, 336]"),
        ("Locate the Save button.", "[3836, 2156]"),
        ("输出保存按钮的坐标。", "[3836, 2156]"),
    ],
)
def test_a_bare_pair_is_a_point_only_if_a_place_was_asked_for(start, question, expected):
    proxy, engine = start(max_image_tokens=258)
    engine.reply = lambda _: completion("[588, 336]")
    assert proxy.create(user(SCREEN, question)).choices[0].message.content == expected


def test_a_bare_pair_in_the_history_is_a_point_only_if_the_model_wrote_it(sanitizer_for):
    sanitizer = sanitizer_for(max_image_tokens=258)
    sanitizer.chat(user(SCREEN, "Where is it?"), assistant("(3836, 2156)"), user("(3836, 2156)"))
    assert [message["content"] for message in sanitizer.last["messages"][1:]] == ["(588, 336)", "(3836, 2156)"]


def counting(engine, max_pixels=None, for_tools=0):
    """Makes the engine count as one with this limit and this much for tools. Returns the sizes that get measured."""
    geometry, measured = profile.named("qwen2.5-vl").geometry.configured({"max_pixels": max_pixels}), []

    def count(body):
        return 10 + sum(map(geometry.tokens, map(Size._make, sizes_in(body)))) + (for_tools if "tools" in body else 0)

    def measure(body):
        measured.extend(sizes_in(body))
        return completion(prompt_tokens=count(body))

    def reply(body):
        if body.get("stream") and engine.kind == "lmdeploy":  # it tells the count only at the end
            usage = {"choices": [], "usage": {"prompt_tokens": count(body)}}
            return stream(chunk('{"point_2d": [588, 336]}'), chunk(finish="stop"), usage)
        return pointing_at((1, 1), count(body))(body)

    engine.measure, engine.reply = measure, reply
    return measured


def x_and_code(response, streamed):
    text = streamed_text(response) if streamed else response.json()["choices"][0]["message"]["content"]
    return json.loads(text)["point_2d"][0], {code for code in fixes_of(response) if code.startswith("coordinates")}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", ["vllm", "lmdeploy"])
class TestTheImagesCostIsCheckedApartFromTheText:
    @pytest.mark.parametrize("tells_the_cost", [True, False])
    def test_tools_that_only_the_engine_renders_leave_mapping_on(self, start, caplog, kind, streamed, tells_the_cost):
        proxy, engine = start(kind=kind, max_image_tokens=258)
        counting(engine, for_tools=3000 if tells_the_cost else 400)
        if not tells_the_cost:
            engine.measure = lambda _: completion()
        for _ in range(2):
            response = proxy.chat(user(SCREEN), tools=TOOLS, stream=streamed)
            assert x_and_code(response, streamed) == (3836, {"coordinates_mapped"})
        assert "--processor-kwargs" not in caplog.text

    @pytest.mark.parametrize("fields", [{}, {"tools": TOOLS}])
    def test_another_max_pixels_turns_it_off_from_the_first_request(self, start, caplog, kind, streamed, fields):
        proxy, engine = start(kind=kind, max_image_tokens=258)
        proxy.chat(user(image()))  # The engine gets its other limit only after the probes.
        counting(engine, max_pixels=150 * 28 * 28, for_tools=150)  # the tools make up for what the image saves
        earlier = assistant('{"point_2d": [300, 200]}')
        for _ in range(2):
            response = proxy.chat(user(SCREEN), earlier, user("Again"), stream=streamed, **fields)
            assert x_and_code(response, streamed) == (588, {"coordinates_unmapped"})
            assert engine.last["messages"][1] == earlier
        assert caplog.text.count("--processor-kwargs") == 1


def test_a_size_is_measured_once_and_none_between_two_that_agreed(start):
    proxy, engine = start(max_image_tokens=258)
    measured = counting(engine)
    proxy.chat(user(image()))
    assert measured == []
    for screen in [image(2000, 2000), image(2000, 2000), image(3000, 2000), SCREEN]:
        assert "coordinates_mapped" in fixes_of(proxy.chat(user(screen)))
    assert sizes_in(engine.last) == [(588, 336)]
    assert measured == [(448, 448), (532, 364)]
    assert "/tokenize" not in engine.paths  # it took no messages at discovery


def test_an_overflow_that_the_tools_caused_is_retried_and_still_mapped(start):
    proxy, engine = start()
    counting(engine, for_tools=1500)
    answer = engine.reply

    def reply(body):
        if (used := answer(body)["usage"]["prompt_tokens"]) > 4096:
            return refusal(f"Input length ({used}) exceeds model's maximum context length (4096).")
        return answer(body)

    engine.reply = reply
    assert x_and_code(proxy.chat(user(SCREEN), tools=TOOLS), False) == (3836, {"coordinates_mapped"})
    assert len(engine.requests) == 2
