import pytest

from tests.support.requests import user


def test_vllm_gets_this_vocabularys_ids_beside_the_clients(start):
    proxy, engine = start()
    response = proxy.chat(user("Hi"), stop="END", stop_token_ids=[5, 701], max_tokens=9)
    assert response.headers["x-vlm-proxy-fixes"] == "stop_tokens_added"
    assert (engine.last["stop"], engine.last["stop_token_ids"]) == (
        ["END", "<|im_end|>", "<|endoftext|>"],
        [5, 701, 705],
    )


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


def test_a_repeated_stop_does_not_take_the_engine_over_its_limit(start):
    proxy, engine = start()
    proxy.chat(user("Hi"), stop=["a", "b", "c", "d", "a"])
    assert engine.last["stop"] == ["a", "b", "c", "d"]


def test_a_clients_stop_that_is_a_special_token_goes_by_its_id(start):
    proxy, engine = start()
    proxy.chat(user("Hi"), stop="<|box_start|>")
    assert engine.last["stop_token_ids"] == [705, 701, 715]
