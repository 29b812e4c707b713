import json

from hypothesis import given
from hypothesis import strategies as st

from proxy.reply.text import Replacer, StopMatcher
from tests.support.engine import chunk, completion, events_of, stream, streamed_text
from tests.support.requests import tool_call, user
from tests.support.servers import wait_for

INERT, TOKEN = "<\u200b|image_pad|>", "<|image_pad|>"
pieces = st.lists(st.text("ab<", max_size=3), max_size=8)


def fed(text_filter, pieces):
    return "".join(text_filter.feed(piece, False) for piece in pieces) + text_filter.feed("", True)


@given(pieces, st.lists(st.text("ab<", min_size=1, max_size=3), max_size=3))
def test_a_cut_does_not_depend_on_how_the_text_is_split(pieces, stops):
    whole = "".join(pieces)
    assert fed(StopMatcher(stops), pieces) == whole[: min((whole.index(s) for s in stops if s in whole), default=None)]


def test_long_stops_that_begin_alike_are_told_apart():
    stops = [f"{'-' * 1000}{number:03}" for number in range(256)]
    cutter = StopMatcher(stops)
    assert (fed(cutter, ["-" * 600 + "a", "-" * 700, "-" * 300 + "2", "55 b"]), cutter.found) == (
        "-" * 600 + "a",
        stops[255],
    )


@given(pieces)
def test_nor_does_a_replacement(pieces):
    assert fed(Replacer({"<ab": "X"}), pieces) == "".join(pieces).replace("<ab", "X")


def test_only_what_could_become_a_match_is_held_back():
    cutter = StopMatcher(["<|im_end|>"])
    assert [cutter.feed(piece, False) for piece in ("a < b", " <|im", "age")] == ["a < b", " ", "<|image"]


def test_a_cut_closes_the_upstream_once_every_choice_has_ended(start):
    proxy, engine = start("internvl_hf")
    events = [chunk("One<|im_end|>x"), chunk("more"), chunk("Two", index=1), chunk(" too<|im_end|>", index=1)]
    engine.reply = lambda _: stream(*events, hang=True)
    response = proxy.chat(user("Hi"), stream=True, n=2)
    assert (streamed_text(response, 0), streamed_text(response, 1)) == ("One", "Two too")
    assert [event["choices"][0]["finish_reason"] for event in events_of(response)] == ["stop", None, "stop"]
    wait_for(lambda: engine.open_requests == 0)


def test_usage_still_arrives_after_a_cut(start):
    proxy, engine = start("internvl_hf")
    usage = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 4}}
    engine.reply = lambda _: stream(chunk("One<|im_end|>"), chunk("x", "length"), usage)
    response = proxy.chat(user("Hi"), stream=True, stream_options={"include_usage": True})
    assert events_of(response) == [chunk("One", "stop"), usage]


def test_a_stop_is_kept_in_the_output_if_asked_but_the_end_of_turn_is_not(start):
    proxy, engine = start("internvl_hf", kind="lmdeploy")
    for written, expected in [("a END b", "a END"), ("a<|im_end|>", "a")]:
        engine.reply = lambda _, written=written: completion(written)
        reply = proxy.create(user("Hi"), stop="END", extra_body={"include_stop_str_in_output": True})
        assert reply.choices[0].message.content == expected


def test_an_inert_spelling_in_a_reply_is_restored(start):
    proxy, engine = start()
    call = tool_call(arguments=json.dumps({"text": INERT}))
    engine.reply = lambda _: completion(f"Write {INERT}", reasoning=INERT, tool_calls=[call])
    message = proxy.chat(user(TOKEN)).json()["choices"][0]["message"]
    assert (message["content"], message["reasoning"]) == (f"Write {TOKEN}", TOKEN)
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == {"text": TOKEN}
    assert proxy.create(user("Hi")).choices[0].message.content == f"Write {INERT}"  # then it is not ours


def test_it_is_restored_across_chunks_and_nothing_held_back_is_lost(start):
    proxy, engine = start()
    calls = [chunk(tool_calls=[{"index": 0, "function": {"arguments": letter}}]) for letter in f"{INERT}<"]
    engine.reply = lambda _: stream(*map(chunk, f"{INERT}<"), *calls, chunk(finish="length"))
    response = proxy.chat(user(TOKEN), stream=True)
    deltas = [event["choices"][0]["delta"] for event in events_of(response)]
    arguments = "".join(call["function"]["arguments"] for delta in deltas for call in delta.get("tool_calls", ()))
    assert (streamed_text(response), arguments) == (f"{TOKEN}<", f"{TOKEN}<")
