"""Which numbers of a text are pixels, with no server."""

import itertools
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.core.conversation import Size
from proxy.models.coordinate_forms import default_forms, resolve_forms
from proxy.reply import second_look
from proxy.reply.coordinates import CoordinateRules, MappedText, Scale, mapped

SCALE = Scale(Size(100, 100), Size(200, 300))
QWEN = CoordinateRules((SCALE,), (SCALE,), default_forms())
ACTOR = replace(QWEN, forms=resolve_forms(["default", "pyautogui", "action-calls", "json-actions"]))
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
    ("<|box_start|>(1,1),(2,2)<|box_end|> 9.", "<|box_start|>(2,3),(4,6)<|box_end|> 9."),
    ("drag(start_box='(1,1)', end_box='(2,2)')", "drag(start_box='(2,3)', end_box='(4,6)')"),
    ("click(point='<point>10 10</point>')", "click(point='<point>20 30</point>')"),
    ("pyautogui.moveTo(x=10, y=10, duration=2)", "pyautogui.moveTo(x=20, y=30, duration=2)"),
    ('<points x1="10" y1="10" alt="3">3</points>', '<points x1="20" y1="30" alt="3">3</points>'),
    ('<p data-bbox="1 1 2 2">7</p>', '<p data-bbox="2 3 4 6">7</p>'),
    (
        '{"action": "swipe", "coordinate": [1, 1], "coordinate2": [2, 2], "time": 3}',
        '{"action": "swipe", "coordinate": [2, 3], "coordinate2": [4, 6], "time": 3}',
    ),
    ("pyautogui.click(10, y=20)", "pyautogui.click(20, y=60)"),
    ("pyautogui.click(10, 20, 2, 1)", "pyautogui.click(20, 60, 2, 1)"),
    ("pyautogui.scroll(-5, 10, 20); pyautogui.scroll(5)", "pyautogui.scroll(-5, 20, 60); pyautogui.scroll(5)"),
    ("pyautogui.drag(-10, 20, 1, 2)", "pyautogui.drag(-20, 60, 1, 2)"),
    ("Click(10, 20) computer.triple_click((10, 20), 3)", "Click(20, 60) computer.triple_click((20, 60), 3)"),
    ("swipe(1, 2, 3, 4, 50) drag((1, 2), (3, 4), 5)", "swipe(2, 6, 6, 12, 50) drag((2, 6), (6, 12), 5)"),
    ("mobile.swipe(from_coord=[1, 2], to_coord=[3, 4])", "mobile.swipe(from_coord=[2, 6], to_coord=[6, 12])"),
    ('{"action": "click_absolute", "x": 10, "y": 20}', '{"action": "click_absolute", "x": 20, "y": 60}'),
    (
        '<tool_call>{"name": "click", "arguments": {"x": 10, "y": 20}}</tool_call>',
        '<tool_call>{"name": "click", "arguments": {"x": 20, "y": 60}}</tool_call>',
    ),
    ('{"bbox_2d": [-1, 0, 101, 100]}', '{"bbox_2d": [-2, 0, 202, 300]}'),
    (json.dumps({"point_2d": [[10, 20]] * 150}), json.dumps({"point_2d": [[20, 60]] * 150})),
    (
        "<points " + " ".join(f'x{n}="10" y{n}="20"' for n in range(1, 70)) + ">7</points>",
        "<points " + " ".join(f'x{n}="20" y{n}="60"' for n in range(1, 70)) + ">7</points>",
    ),
]
# With these declared as pixels, the second text is what the client gets.
OTHER_PLACES = [
    ("(80, 40)", "(160, 120)"),
    ("It is at (80, 40).", "It is at (160, 120)."),
    ("座標は80、100です。", "座標は160、300です。"),
    ("(80px; 40px)", "(160px; 120px)"),
    ("Button 1 100, 40", "Button 1 200, 120"),
    ('{"box": [10, 20, 30, 40]}', '{"box": [20, 60, 60, 120]}'),
    ('{"y1": 20,\n  "x1": 10}', '{"y1": 60,\n  "x1": 20}'),
    ('{"left": 10, "top": 20, "width": 30, "height": 40}', '{"left": 20, "top": 60, "width": 60, "height": 120}'),
    ("car: 10,20,30,40", "car: 20,60,60,120"),
    ("pyautogui.click(10, 20)", "pyautogui.click(20, 60)"),
    ('{"coordinate": [48, 22]}', '{"coordinate": [96, 66]}'),
]
NO_PLACES = [
    "There are 42 cats.",
    "1. Three apples\n2. 25 pears",
    "The vertex is (3, 4).",
    "25 people and 12 cars at 10:45, aged 30-40",
    "Total 1,020.50",
    "It costs $12, 15% more than in 2024, 2025.",
    '{"point_2d": [0.5, 0.25]}',
    '{"point_2d": [-1, -1]}',
    "[1200, 450]",  # These lie outside the image.
]


def read(text, rules, widths=(10**6,)):
    """Reads the text as a stream whose chunks have these lengths, over and over. Returns what comes out."""
    whole, passed, out, lengths = MappedText(rules), 0, [], itertools.cycle(widths)
    while text:
        length = next(lengths)
        piece, text = text[:length], text[length:]
        whole.add(piece, is_complete=not text)
        out.append(whole.rewritten(passed, whole.settled_length))
        passed = whole.settled_length
    return "".join(out), len(whole.unsettled)


@pytest.mark.parametrize(("text", "expected"), FORMS)
def test_the_models_own_forms_are_mapped_and_mapped_back(text, expected):
    assert {read(text, ACTOR, [width]) for width in (1, 2, 3, 7, 10**6)} == {(expected, 0)}
    assert mapped(expected, ACTOR.reversed()) == text


@pytest.mark.parametrize(("text", "expected"), OTHER_PLACES)
def test_other_pairs_and_boxes_are_unsettled_unless_they_are_declared(text, expected):
    assert (mapped(text, QWEN), read(text, QWEN)[1]) == (text, 1)
    assert read(text, replace(QWEN, is_declared=True), [1]) == (expected, 0)


@pytest.mark.parametrize("text", NO_PLACES)
def test_numbers_that_cannot_be_a_place_pass(text):
    assert read(text, QWEN, [1]) == (text, 0)


@given(
    st.lists(st.tuples(st.sampled_from(FORMS + OTHER_PLACES), st.integers(0, 40), st.integers(1, 99)), max_size=8),
    st.lists(st.integers(1, 30), min_size=1, max_size=5),
    st.booleans(),
)
def test_broken_forms_are_read_alike_however_they_are_split(fragments, widths, is_declared):
    text, rules = "".join(case[0][at : at + n] for case, at, n in fragments), replace(ACTOR, is_declared=is_declared)
    assert read(text, rules, widths) == read(text, rules)


def test_declared_numbers_that_stand_close_together_are_a_point():
    assert mapped("x is 100 and y is 40", replace(QWEN, is_declared=True)) == "x is 200 and y is 120"


def test_coordinates_are_a_place_only_in_a_tool_that_points():
    results = [mapped('{"coordinate": [30, 40]}', QWEN, tool) for tool in ("computer_use", "get_weather")]
    assert results == ['{"coordinate": [60, 120]}', '{"coordinate": [30, 40]}']


def test_among_images_of_several_scales_only_an_action_is_clear():
    rules = replace(QWEN, scales=(Scale(Size(100, 100), Size(900, 900)), SCALE))
    assert read('{"bbox_2d": [10, 20, 30, 40]}', rules)[1] == 1
    assert read("click(start_box='(10,20)')", rules) == ("click(start_box='(20,60)')", 0)


WIDE = Scale(Size(1000, 1000), Size(2000, 2000))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("It is at (800, 400).", "The button: (612, 291)", "It is at (1600, 800)."),
        (
            "800 from the left and 400 from the top",
            "600 from the left and 300 from the top",
            "1600 from the left and 800 from the top",
        ),
        ("[3, 800, 400]", "[3, 600, 300]", "[3, 1600, 800]"),
        ("Paid [900, 450] at (800, 400)", "Paid [900, 450] at (600, 300)", "Paid [900, 450] at (1600, 800)"),
        ("car: 100,200\ncar: 300,400", "car: 75,150", "car: 200,400\ncar: 600,800"),
        ("[900, 450]", "[900, 480]", "[900, 450]"),
        ("Tea 120 Milk 450 Rice 310", "Tea 120 Milk 350 Rice 310", "Tea 120 Milk 450 Rice 310"),
        ("(700, 30)", "(527, 30)", "(1400, 60)"),
        ("[14,600,900,700]", "[14,452,550,528]", "[28,1200,1800,1400]"),
        ("[400, 400] [300, 300]", "[300, 300] [225, 225]", "[800, 800] [600, 600]"),
        ("a (800, 400) a (200, 600)", "a (150, 450) a (600, 300)", "a (1600, 800) a (400, 1200)"),
        (
            "X coordinate: 800 pixels from the left\nY coordinate: 400",
            "X coordinate: 601 pixels from the left\nY coordinate: 298",
            "X coordinate: 1600 pixels from the left\nY coordinate: 800",
        ),
        ("(200, 100)", "(202, 101)", "(200, 100)"),
        ("Dated March 12, 999", "Dated March 12, 199", "Dated March 12, 999"),
        ("About 250 people and 120 cars", "About 300 people", "About 250 people and 120 cars"),
        ("(84, 62)", "(64, 52)", None),
        ("at 800, 400", "at 100, 900", None),
        ("(800, 400)", "(100, 900)", None),
        ("(800, 400)", "I cannot see it.", None),
        ("Rows 120, 140 have it, at (800, 400)", "Rows 120, 140 have it.", None),
    ],
)
def test_a_second_look_tells_pixels_from_data_or_leaves_them_unsettled(first, second, expected):
    rules = CoordinateRules((WIDE,), (WIDE,), default_forms(), other_sizes={WIDE: Size(750, 750)})
    text = MappedText(rules)
    text.add(first, is_complete=True)
    assert text.unsettled
    second_look.settle(text, second, rules)
    assert (None if text.unsettled else text.rewritten(0, len(first))) == expected
