from random import Random

import pytest

from benchmarks import repetitive
from proxy.reply.loops import LoopDetector
from tests.support.engine import chunk, completion, events_of, stream, streamed_text
from tests.support.requests import tool_call, user
from tests.support.servers import wait_for

ROWS = "|   |   |   |   |   |\n" * 80
CONTENTS = "".join(f"Chapter {n} {'.' * 70} {n * 7}\n" for n in range(200))
WIDE_ROW = "<tr>" + "<td></td>" * 25 + "</tr>\n"
PARAGRAPH = (
    "Wait, let me look at the picture again. The tab at the lower right seems cut off, so the width may be the cause. "
    "But the style sheet sets it to auto, so it is not. Perhaps the parent clips it. I should check the parent first. "
)
PROSE = " ".join(Random(1).choices(PARAGRAPH.split(), k=8000))
LOOP = [chunk("It shows "), *[chunk("a cat and " * 50)] * 12]


@pytest.mark.parametrize(
    ("text", "loops"),
    [
        ("." * 4000, True),
        ("x" + "ab" * 2000, True),
        (PROSE[:200] * 20, True),
        ("x" + "." * 3999, False),
        (CONTENTS, False),
        (f"Form\n{ROWS}" * 9, False),
        (WIDE_ROW * 80, False),
        (PROSE, False),
        (PROSE[:1500] * 4 + PROSE[-9000:], False),
        ("".join(f"{PARAGRAPH}{n}" for n in range(80)), False),
    ],
    ids=[
        "one character",
        "two",
        "two hundred",
        "just short",
        "dot leaders",
        "empty rows",
        "wide empty rows",
        "prose",
        "a refrain",
        "numbered paragraphs",
    ],
)
def test_what_counts_as_a_loop(text, loops):
    detector = LoopDetector(4000)
    assert any([detector.feed(text[i : i + 7]) for i in range(0, len(text), 7)]) == loops  # noqa: C419 (all are fed)


@pytest.mark.parametrize(
    ("unit", "cut_after"),
    [(PROSE[:201], 4000), (PARAGRAPH, 4000), (PROSE[:1000], 5000), (PROSE[:4000], 20_000), (WIDE_ROW, 20_000)],
    ids=["201", "a paragraph", "1000", "4000", "filler"],
)
@pytest.mark.parametrize("opening", ["", PROSE[-777:] + "#"], ids=["at once", "later"])
def test_a_long_unit_is_cut_after_fewer_repeats(opening, unit, cut_after):
    detector = LoopDetector(4000)
    cut = next(count for count, character in enumerate(opening + unit * 99, 1) if detector.feed(character))
    assert cut == len(opening) + cut_after


def cut_at(text, piece=4):
    detector = LoopDetector(4000)
    return next((end for end in range(piece, len(text) + piece, piece) if detector.feed(text[end - piece : end])), None)


@pytest.mark.parametrize("text", [pytest.param(text, id=name) for name, text in repetitive.texts().items()])
def test_text_that_is_repetitive_by_nature_is_never_cut(text):
    assert [cut_at(text, piece) for piece in (3, 50, len(text))] == [None] * 3


@pytest.mark.parametrize("row", ["<ecel>" * 9 + "<nl>", "|   " * 9 + "|\n", "Name: ________ Signature: ________\n"])
def test_blank_rows_are_cut_once_no_page_could_hold_them(row):
    assert cut_at(row * 500, piece=1) == 150 * len(row)


@pytest.mark.parametrize(
    ("sentence", "cut_after"),
    [
        (lambda n: f"Step {n}: I click the Save button again. ", 8000),
        (lambda n: f"At {n // 4}:{n % 4 * 15:02}, the man walks across the room.\n", 8000),
        (lambda n: f"[{n // 30:02}:{n % 30 * 2:02}] Frame {n} shows 2 red cars.\n", 8000),
        (lambda n: f"From {n / 2} to {n / 2 + 0.5} seconds the dog is running. ", 8000),
        (lambda n: f"There are {999 - n} bottles left on the wall. ", 8000),
        (lambda n: f"第{n}步先点击保存按钮然后等待页面加载。", 8000),
        (lambda n: f"{n}. {PARAGRAPH[:87]}.\n", 14_000),
        (lambda n: f"Attempt {n}. {PARAGRAPH}", 20_000),
    ],
    ids=["a counter", "a time", "both", "seconds", "a countdown", "Chinese", "a long sentence", "a paragraph"],
)
@pytest.mark.parametrize("opening", ["", PROSE[:9777] + " 7 days. "], ids=["at once", "later"])
def test_a_sentence_that_repeats_with_a_counter_is_cut_at_a_higher_threshold(opening, sentence, cut_after):
    cut = cut_at(opening + "".join(map(sentence, range(900)))) - len(opening)
    assert cut_after - 300 <= cut <= cut_after + 700


@pytest.mark.parametrize(
    "unit",
    [
        "<text><loc_47><loc_80><loc_116><loc_84>Published in the proceedings</text>\n",
        '{"bbox_2d": [10, 20, 30, 40], "label": "a parked car"},\n',
    ],
)
@pytest.mark.parametrize("opening", ["", PROSE[:777], PROSE[:9000]], ids=len)
def test_a_box_that_repeats_is_cut_sooner(opening, unit):
    assert 10 * len(unit) <= cut_at(opening + unit * 99) - len(opening) <= 2000
    assert cut_at(opening + unit * 9 + PROSE) is None


def test_one_digit_that_repeats_is_cut_well_before_4096_tokens():
    assert cut_at("0" * 4096, piece=1) == 1000
    assert cut_at(PROSE[:5000] + "0" * 4096, piece=1) <= 5000 + 2200
    assert cut_at("1" + "0" * 999 + PROSE, piece=1) is None


def test_a_counted_sentence_that_the_model_has_left_behind_is_no_loop():
    assert (
        cut_at(PROSE[:9000] + "".join(f"Step {n}: I click the Save button again. " for n in range(90)) + PROSE) is None
    )


def test_a_looping_stream_is_cut_and_the_upstream_closed(start):
    proxy, engine = start()
    engine.reply = lambda _: stream(*LOOP, hang=True)
    response = proxy.chat(user("Hi"), stream=True, stream_options={"include_usage": True})
    *_, last, usage = events_of(response)
    assert streamed_text(response) == "It shows " + "a cat and " * 400
    assert (last["choices"][0]["finish_reason"], last["choices"][0]["vlm_proxy_cut"]) == ("length", "loop")
    assert (usage["usage"]["completion_tokens"], usage["usage"]["estimated"]) == (9, True)
    wait_for(lambda: engine.open_requests == 0)


@pytest.mark.parametrize(
    "delta", [{"reasoning": "hm " * 2000}, {"tool_calls": [{"index": 0, **tool_call(arguments=" " * 4000)}]}]
)
def test_only_the_choice_that_loops_is_cut_wherever_it_does(start, delta):
    proxy, engine = start()
    engine.reply = lambda _: stream(chunk(**delta), chunk("more"), chunk("Fine", "stop", index=1), hang=True)
    choices = [event["choices"][0] for event in events_of(proxy.chat(user("Hi"), stream=True, n=2))]
    assert [(choice["finish_reason"], choice.get("vlm_proxy_cut")) for choice in choices] == [
        ("length", "loop"),
        ("stop", None),
    ]


def test_a_plain_call_that_cannot_be_streamed_gets_the_engines_own_option_and_never_a_penalty(start):
    proxy, engine = start(context=32768)
    engine.reply = lambda _: completion("a a a", "repetition")
    choice = proxy.chat(user("Hi"), prompt_logprobs=0).json()["choices"][0]
    assert (choice["finish_reason"], choice["vlm_proxy_cut"]) == ("length", "loop")
    option = engine.last["repetition_detection"]
    assert option["min_pattern_size"] * option["min_count"] >= 4000
    assert (option["max_pattern_size"], option["min_count"]) == (511, 16)
    assert not any("penalty" in key for key in engine.last)
    proxy.chat(user("Hi"), prompt_logprobs=0, max_tokens=100)
    assert "repetition_detection" not in engine.last


@pytest.mark.parametrize("kind", ["vllm", "lmdeploy"])
def test_a_plain_call_is_cut_as_early_as_a_stream(start, kind):
    proxy, engine = start(kind=kind)
    engine.reply = lambda _: stream(*LOOP, hang=True)
    [choice] = proxy.create(user("Hi"), max_tokens=2000).choices
    assert choice.message.content == "It shows " + "a cat and " * 400
    assert (choice.finish_reason, choice.vlm_proxy_cut) == ("length", "loop")
    wait_for(lambda: engine.open_requests == 0)


def test_if_the_operator_opts_in_a_plain_call_is_streamed_and_assembled(start):
    proxy, engine = start(kind="somebody", assemble_replies=True)
    engine.reply = lambda _: stream(*LOOP, hang=True)
    assert proxy.create(user("Hi")).choices[0].finish_reason == "length"
    wait_for(lambda: engine.open_requests == 0)

    def scored(piece, token):
        piece["choices"][0]["logprobs"] = {"content": [{"token": token}]}
        return piece

    usage = {"prompt_tokens": 9, "completion_tokens": 4}
    engine.reply = lambda _: stream(
        chunk("Other", "stop", index=1),
        scored(chunk("One", role="assistant"), "One"),
        scored(chunk(" two", role="assistant"), " two"),
        chunk(tool_calls=[{"index": 0, **tool_call(arguments='{"a"')}]),
        chunk(finish="tool_calls", tool_calls=[{"index": 0, "id": None, "function": {"arguments": ": 1}"}}]),
        {"choices": [], "usage": usage},
    )
    reply = proxy.chat(user("Hi"), n=2).json()
    first = completion("One two", "tool_calls", tool_calls=[tool_call(arguments='{"a": 1}')])["choices"][0]
    assert reply["choices"][0] == first | {"logprobs": {"content": [{"token": "One"}, {"token": " two"}]}}
    assert (reply["object"], reply["usage"], reply["choices"][1]["message"]["content"]) == (
        "chat.completion",
        usage,
        "Other",
    )


def test_it_can_be_turned_off(start):
    proxy, engine = start(disable=["loops"])
    engine.reply = lambda _: stream(*LOOP, chunk(finish="stop"))
    assert len(streamed_text(proxy.chat(user("Hi"), stream=True))) == 6009
