import pytest

from tests.support.engine import chunk, completion, events_of, stream, streamed_text
from tests.support.requests import fixes_of, tool_call, user
from tests.support.servers import wait_for


def test_the_clients_strings_come_first_and_the_proxy_enforces_the_rest(start):
    proxy, engine = start()
    engine.reply = lambda _: completion("one five six", "length")
    response = proxy.chat(user("Hi"), stop=["a1", "", "a2", "a3", "a4", " five"])
    assert (engine.last["stop"], fixes_of(response)) == (["a1", "a2", "a3", "a4"], {"field_dropped", "stop_enforced"})
    assert response.json()["choices"] == [completion("one", "stop")["choices"][0] | {"stop_reason": " five"}]


def test_a_stop_that_could_be_prose_cuts_no_text(start):
    proxy, engine = start("internvl")
    engine.reply = lambda _: completion("<s>old</s> new")
    assert proxy.create(user("Hi")).choices[0].message.content == "<s>old</s> new"
    assert "</s>" not in engine.last["stop"]


def test_a_call_written_after_an_enforced_stop_is_cut_with_it(start):
    proxy, engine = start(kind="lmdeploy")
    engine.reply = lambda _: completion("a END b", "tool_calls", tool_calls=[tool_call()])
    choice = proxy.create(user("Hi"), stop=" END").choices[0]
    assert (choice.message.content, choice.message.tool_calls, choice.finish_reason) == ("a", None, "stop")


def test_the_operators_stops_apply_to_every_request(start):
    proxy, engine = start(stop=["<|box_start|>", "\nUser:"])
    engine.reply = lambda _: completion("a\nUser: b")
    assert proxy.create(user("Hi")).choices[0].message.content == "a"
    assert (engine.last["stop"][-1], engine.last["stop_token_ids"]) == ("\nUser:", [705, 701, 715])


def test_ignore_eos_turns_it_all_off(start):
    proxy, engine = start()
    engine.reply = lambda _: completion("a<|im_end|>b")
    assert proxy.create(user("Hi"), extra_body={"ignore_eos": True}).choices[0].message.content == "a<|im_end|>b"
    assert not {"stop", "stop_token_ids"} & set(engine.last)


@pytest.mark.parametrize("fields", [{"stream": True}, {}])
def test_a_stream_that_may_have_reasoning_gets_ids_and_no_strings_of_ours(start, monkeypatch, fields):
    monkeypatch.setattr("proxy.discovery.model_info.ModelInfo.may_reason", True)
    proxy, engine = start(stop=["\nUser:"])
    # A plain call waits a number of chunks for the engine's usage, so the model must write on for longer than that.
    engine.reply = lambda _: stream(chunk("a\nUs"), chunk("er: b"), *[chunk(" c")] * 40, hang=True)
    response = proxy.chat(user("Hi"), **fields)
    answer = streamed_text(response) if fields else response.json()["choices"][0]["message"]["content"]
    assert (answer, "stop" in engine.last, engine.last["stop_token_ids"]) == ("a", False, [705, 701])


@pytest.mark.parametrize("channel", ["content", "reasoning"])
def test_a_stream_that_spells_out_its_end_of_turn_ends_there(start, channel):
    proxy, engine = start("internvl_hf")
    engine.reply = lambda _: stream(*(chunk(**{channel: piece}) for piece in ("Red.<|im", "_end|>1", "2")), hang=True)
    choices = [event["choices"][0] for event in events_of(proxy.chat(user("Hi"), stream=True))]
    assert ("".join(choice["delta"][channel] for choice in choices), choices[-1]["finish_reason"]) == ("Red.", "stop")
    wait_for(lambda: engine.open_requests == 0)


def test_reasoning_that_was_held_back_comes_no_later_than_the_answer(start):
    proxy, engine = start("internvl_hf")
    engine.reply = lambda _: stream(chunk(reasoning="a <"), chunk("Yes"), chunk(".", "stop"))
    deltas = [event["choices"][0]["delta"] for event in events_of(proxy.chat(user("Hi"), stream=True))]
    assert deltas == [{"reasoning": "a"}, {"reasoning": " <", "content": "Yes"}, {"content": "."}]
