import pytest

from tests.support.engine import completion
from tests.support.requests import fixes_of, user


def test_vllm_gets_this_vocabularys_ids_beside_the_clients(start):
    proxy, engine = start()
    response = proxy.chat(user("Hi"), stop="END", stop_token_ids=[5, 701])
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
    assert response.json()["choices"] == completion("one", "stop")["choices"]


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


def test_ignore_eos_turns_it_all_off(start):
    proxy, engine = start()
    engine.reply = lambda _: completion("a<|im_end|>b")
    assert proxy.create(user("Hi"), extra_body={"ignore_eos": True}).choices[0].message.content == "a<|im_end|>b"
    assert not {"stop", "stop_token_ids"} & set(engine.last)
