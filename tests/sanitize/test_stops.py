import pytest

from tests.support.engine import completion
from tests.support.requests import fixes_of, tool_call, user


def test_vllm_gets_this_vocabularys_ids_beside_the_clients(start):
    proxy, engine = start()
    response = proxy.chat(user("Hi"), stop="END", stop_token_ids=[5, 701], max_tokens=9)
    assert response.headers["x-vlm-proxy-fixes"] == "stop_tokens_added"
    assert (engine.last["stop"], engine.last["stop_token_ids"]) == (
        ["END", "<|im_end|>", "<|endoftext|>"],
        [5, 701, 705],
    )


def test_the_clients_strings_come_first_and_the_proxy_enforces_the_rest(start):
    proxy, engine = start()
    engine.reply = lambda _: completion("one five six", "length")
    response = proxy.chat(user("Hi"), stop=["a1", "", "a2", "a3", "a4", " five"])
    assert (engine.last["stop"], fixes_of(response)) == (["a1", "a2", "a3", "a4"], {"field_dropped", "stop_enforced"})
    assert response.json()["choices"] == [completion("one", "stop")["choices"][0] | {"stop_reason": " five"}]


def test_lmdeploy_gets_the_models_strings_beside_the_clients(start):
    proxy, engine = start("internvl", "lmdeploy")
    proxy.chat(user("Hi"), stop=["END"])
    assert engine.last["stop"] == ["END", "<|im_end|>", "<|im_start|>", "<|endoftext|>", "</s>"]
    assert "stop_token_ids" not in engine.last


@pytest.mark.parametrize(("model", "added"), [("qwen", set()), ("internvl", {"stop"})])
def test_another_server_gets_a_standard_stop_and_only_if_the_model_would_run_on(start, model, added):
    proxy, engine = start(model, "somebody")
    proxy.chat(user("Hi"))
    assert set(engine.last) == {"model", "messages"} | added


def test_a_stop_that_could_be_prose_cuts_no_text(start):
    proxy, engine = start("internvl")
    engine.reply = lambda _: completion("<s>old</s> new")
    assert proxy.create(user("Hi")).choices[0].message.content == "<s>old</s> new"
    assert "</s>" not in engine.last["stop"]


def test_a_repeated_stop_does_not_take_the_engine_over_its_limit(start):
    proxy, engine = start()
    proxy.chat(user("Hi"), stop=["a", "b", "c", "d", "a"])
    assert engine.last["stop"] == ["a", "b", "c", "d"]


def test_a_clients_stop_that_is_a_special_token_goes_by_its_id(start):
    proxy, engine = start()
    proxy.chat(user("Hi"), stop="<|box_start|>")
    assert engine.last["stop_token_ids"] == [705, 701, 715]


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
