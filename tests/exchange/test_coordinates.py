"""Coordinates through the proxy, with a scripted model whose answer depends on the image that it gets."""

import json
import re
import threading

import pytest

from proxy.core.conversation import Route, Size
from proxy.models import profile
from tests.support.engine import chunk, completion, events_of, refusal, stream, streamed_text
from tests.support.requests import (
    assistant,
    calling,
    error_of,
    fixes_of,
    image,
    message_of,
    said,
    sizes_in,
    tool_call,
    user,
)
from tests.support.routes import body_for

TOOLS = [{"type": "function", "function": {"name": "click", "description": "Click at a pixel of the screen."}}]
SCREEN, UNAIDED = image(3840, 2160), (3836, 2156)  # The engine rounds to cells of 28.
QWEN = profile.named("qwen2.5-vl").geometry


def writing(engine, answer, which=-1, max_pixels=None, measures=True):
    """Has the model write `answer`, in which X and Y stand for the middle of an image. It continues a prefill."""
    geometry = QWEN.configured({"max_pixels": max_pixels})

    def count(body):
        return 10 + sum(map(geometry.tokens, map(Size._make, sizes_in(body))))

    def reply(body):
        seen = geometry.seen(Size(*sizes_in(body)[which]))
        text = answer.replace("X", str(seen.width // 2)).replace("Y", str(seen.height // 2))
        if body["messages"][-1]["role"] == "assistant":
            assert text.startswith(body["messages"][-1]["content"])
            text = text.removeprefix(body["messages"][-1]["content"])
        if not body.get("stream"):
            return completion(text, prompt_tokens=count(body))
        usage = [{"choices": [], "usage": {"prompt_tokens": count(body)}}] if body.get("stream_options") else []
        return stream(*map(chunk, re.findall("(?s).{1,3}", text)), chunk(finish="stop"), *usage)

    engine.reply = reply
    if measures:
        engine.measure = lambda body: completion(prompt_tokens=count(body))


def in_clients_pixels(answer, size=UNAIDED):
    return answer.replace("X", str(size[0] // 2)).replace("Y", str(size[1] // 2))


def text_of(response):
    assert response.status_code == 200, response.text
    if response.headers["content-type"].startswith("text/event-stream"):
        return streamed_text(response)
    return response.json()["choices"][0]["message"]["content"]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("answer", "calls"),
    [
        ('{"point_2d": [X, Y]}', 1),
        ("There are 42 rows.", 1),
        ("(X, Y)", 2),
        ("It is at (X, Y).", 2),
        ("保存ボタンはX、Yにあります。", 2),
        ('[{"box": [X, Y, X, Y]}, {"x1": X, "y1": Y}] car: X,Y,X,Y', 2),
        ("[1200, 450]", 2),
        ("pyautogui.click(100, 200)", 2),
        ('{"point_2d": [X, Y], "totals": [1200, 450], "also": [X, Y]}', 2),
    ],
)
def test_pixels_are_mapped_and_data_is_not_whatever_the_prompt_says(start, answer, calls, streamed):
    proxy, engine = start()
    writing(engine, answer)
    response = proxy.chat(user(SCREEN, "Where?"), stream=streamed, temperature=0.7)
    assert (text_of(response), len(engine.requests)) == (in_clients_pixels(answer), calls)
    assert engine.last["temperature"] == (0 if calls == 2 else 0.7)
    assert streamed or ("coordinates_mapped" in fixes_of(response)) == ("X" in answer)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("route", [Route.MESSAGES, Route.RESPONSES])
def test_the_other_routes_get_a_second_look_too(start, route, streamed):
    proxy, engine = start(kind="lmdeploy", context_length=4096)
    writing(engine, "It is at (X, Y).")
    response = proxy.post(route, json={"model": "alias", **body_for(route, [user(SCREEN, "?")]), "stream": streamed})
    pieces = re.findall(r'"(?:text|delta)":"([^"]*)"', response.text)
    assert "It is at (1918, 1078)." in "".join(pieces)


def test_a_stream_holds_back_only_from_the_first_unsettled_number(start):
    proxy, engine = start()
    writing(engine, "It is at (X, Y).")
    look, goes_on = engine.reply, threading.Event()
    first = stream(chunk("It is at ("), goes_on, chunk("1036, 574)."), chunk(finish="stop"))
    engine.reply = lambda body: look(body) if len(engine.requests) > 1 else first
    with proxy.create(user(SCREEN), stream=True) as chunks:
        assert next(chunks).choices[0].delta.content == "It is at ("
        goes_on.set()
        x = re.match(r"\d+", "".join(each.choices[0].delta.content or "" for each in chunks))[0]
    assert int(x) == round(1036 * UNAIDED[0] / sizes_in(engine.requests[0])[0][0])
    assert (engine.last["messages"][-1]["content"], engine.last["continue_final_message"]) == ("It is at (", True)


@pytest.mark.parametrize("which", [0, 1, 2])
def test_a_second_look_tells_which_image_is_meant(start, which):
    proxy, engine = start(max_image_tokens=600)
    sizes = [(2800, 1400), (1400, 2240), (280, 280)]
    writing(engine, '{"bbox_2d": [X, Y, X, Y]}', which)
    response = proxy.chat(user(*(image(*size) for size in sizes), "Box the dog."))
    assert text_of(response) == in_clients_pixels('{"bbox_2d": [X, Y, X, Y]}', sizes[which])


@pytest.mark.parametrize(("written", "expected"), [("X, Y", "1918, 1078"), ("960, 540", "960, 540")])
@pytest.mark.parametrize(
    "system", ["The resolution is 3840x2160.", "It is 1920 pixels wide and 1080 high.", "Use 0-1000."]
)
def test_a_model_may_answer_in_a_size_that_the_prompt_states(start, system, written, expected):
    proxy, engine = start()
    writing(engine, '{"action": "left_click", "coordinate": [' + written + "]}")
    response = proxy.chat(said("system", system), user(SCREEN))
    assert (json.loads(text_of(response))["coordinate"], len(engine.requests)) == (json.loads(f"[{expected}]"), 2)


def test_a_tool_calls_arguments_get_a_second_look_without_a_prefill(start):
    proxy, engine = start()

    def reply(body):
        width, height = sizes_in(body)[0]
        call = tool_call(arguments=json.dumps({"x": width // 2, "y": height // 2, "n": 500}))
        return completion("Now.", "tool_calls", tool_calls=[call])

    engine.reply = reply
    [call] = proxy.create(user(SCREEN), tools=TOOLS).choices[0].message.tool_calls
    assert (call.function.arguments, len(engine.last["messages"])) == ('{"x": 1918, "y": 1078, "n": 500}', 1)


@pytest.mark.parametrize(
    ("model", "flags", "option", "is_mapped"),
    [
        ("qwen", {}, "pixels", True),
        ("qwen", {"coordinates": "pixels"}, None, True),
        ("qwen", {"coordinates": "pixels"}, "off", False),
        ("qwen", {"coordinates": "off"}, "pixels", True),
        ("qwen", {"coordinates": "relative"}, None, False),
        ("qwen", {"disable": ["coordinates"]}, None, False),
        ("qwen3", {}, None, False),
    ],
)
def test_what_is_declared_settles_it_with_one_call(start, model, flags, option, is_mapped):
    proxy, engine = start(model, max_image_tokens=258, **flags)
    engine.reply = lambda _: completion("Total 588, 336")
    response = proxy.chat(user(SCREEN), vlm_proxy={"coordinates": option})
    assert (text_of(response), len(engine.requests)) == ("Total 3836, 2156" if is_mapped else "Total 588, 336", 1)


def test_a_whole_image_needs_no_mapping(start):
    proxy, engine = start()
    writing(engine, "(X, Y)")
    response = proxy.chat(user(image(560, 280)))
    assert (text_of(response), fixes_of(response), len(engine.requests)) == ("(280, 140)", set(), 1)


@pytest.mark.parametrize("streamed", [False, True])
def test_numbers_that_a_second_look_does_not_settle_are_an_error(start, streamed):
    proxy, engine = start(max_image_tokens=258)
    answers = iter(["There: (500, 100)", "(90, 300)"])
    engine.reply = lambda _: stream(*map(chunk, next(answers).partition("(")), chunk(finish="stop"))
    response = proxy.chat(user(SCREEN), stream=streamed)
    error = (events_of(response)[-1] if streamed else response.json())["error"]
    assert (error["code"], error["param"]) == ("coordinates_ambiguous", "messages[0].content[0]")
    assert ("588x336" in error["message"], '"coordinates"' in error["message"]) == (True, True)
    assert ("500" in response.text, "coordinates_mapped" in fixes_of(response)) == (False, False)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("measures", [False, True])
def test_places_are_an_error_where_the_engine_sizes_images_otherwise(start, caplog, measures, streamed):
    proxy, engine = start(max_image_tokens=258)
    proxy.chat(user(image()))  # The engine gets its other limit only after the probes.
    writing(engine, '{"point_2d": [X, Y]}', max_pixels=100 * 28 * 28, measures=measures)
    assert "coordinates_ambiguous" in proxy.chat(user(SCREEN), stream=streamed).text
    writing(engine, "A desk.", max_pixels=100 * 28 * 28, measures=measures)
    response = proxy.chat(user(SCREEN), stream=streamed)
    assert (text_of(response), caplog.text.count("--processor-kwargs")) == ("A desk.", 1)
    assert not (streamed and any(event.get("usage") for event in events_of(response)))


def test_one_clients_reply_does_not_decide_for_another(start):
    proxy, engine = start(max_image_tokens=258)
    engine.reply = lambda _: completion('{"point_2d": [588, 336]}', prompt_tokens=100)
    assert error_of(proxy.chat(user(SCREEN)))[1] == "coordinates_ambiguous"
    writing(engine, '{"point_2d": [X, Y]}', measures=False)
    assert text_of(proxy.chat(user(SCREEN), stream=True)) == '{"point_2d": [1918, 1078]}'


def test_a_size_is_measured_once_and_none_between_two_that_agreed(start):
    proxy, engine = start(max_image_tokens=258)
    writing(engine, '{"point_2d": [X, Y]}')
    measure, measured = engine.measure, []
    engine.measure = lambda body: measured.extend(sizes_in(body)) or measure(body)
    for screen in [image(), image(2000, 2000), image(2000, 2000), image(3000, 2000), SCREEN]:
        assert proxy.chat(user(screen)).status_code == 200
    assert measured == [(448, 448), (532, 364)]


def test_an_engines_failure_reports_no_mapping(start):
    proxy, engine = start()
    engine.reply = lambda _: refusal("Broken.", 500)
    response = proxy.chat(user(SCREEN))
    assert (message_of(response), fixes_of(response)) == ("Broken.", {"image_resized"})


def test_only_the_models_own_answers_are_mapped_back(sanitizer_for):
    sanitizer = sanitizer_for(max_image_tokens=258)
    corner = '{"point_2d": [3836, 2156]} pyautogui.click(100, 200)'
    click = tool_call(arguments='{"action": "left_click", "coordinate": [3836, 2156]}')
    sanitizer.chat(
        user(SCREEN),
        calling(click) | {"content": corner},
        said("tool", corner, tool_call_id="call_1"),
        said("system", corner),
        user(corner),
    )
    _, answer, result, system, question = sanitizer.last["messages"]
    assert [system["content"], result["content"], question["content"]] == [corner] * 3
    assert answer["content"] == '{"point_2d": [588, 336]} pyautogui.click(100, 200)'
    assert answer["tool_calls"][0]["function"]["arguments"].endswith("[588, 336]}")


def test_a_turn_whose_image_was_evicted_stays_in_the_same_pixels(sanitizer_for):
    sanitizer = sanitizer_for(max_image_tokens=258, max_images=1)
    sanitizer.chat(user(SCREEN), assistant('{"point_2d": [3836, 2156]}'), user(SCREEN))
    assert sanitizer.last["messages"][1]["content"] == '{"point_2d": [588, 336]}'


def test_a_profiles_own_form_needs_no_second_look_and_its_retired_keys_still_open(start, tmp_path):
    forms = "[bare-points, {keys: [target], bare_after: [where], never_degrees: [target]}]"
    (tmp_path / "tuned.yaml").write_text(f"extends: qwen2.5-vl\ncoordinate_forms: {forms}")
    proxy, engine = start(profiles_dir=tmp_path)
    writing(engine, '(X, Y) {"target": [X, Y]}')
    assert (text_of(proxy.chat(user(SCREEN))), len(engine.requests)) == ('(1918, 1078) {"target": [1918, 1078]}', 1)
