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


def test_lmdeploy_gets_the_models_strings_beside_the_clients(sanitizer_for):
    sanitizer = sanitizer_for("internvl", "lmdeploy")
    sanitizer.chat(user("Hi"), stop=["END"])
    assert sanitizer.last["stop"] == ["END", "<|im_end|>", "<|im_start|>", "<|endoftext|>", "</s>"]
    assert "stop_token_ids" not in sanitizer.last


@pytest.mark.parametrize(("model", "added"), [("qwen", set()), ("internvl", {"stop"})])
def test_another_server_gets_a_standard_stop_and_only_if_the_model_would_run_on(sanitizer_for, model, added):
    sanitizer = sanitizer_for(model, "somebody")
    sanitizer.chat(user("Hi"))
    assert set(sanitizer.last) == {"model", "messages"} | added


def test_a_repeated_stop_does_not_take_the_engine_over_its_limit(sanitizer_for):
    sanitizer = sanitizer_for()
    sanitizer.chat(user("Hi"), stop=["a", "b", "c", "d", "a"])
    assert sanitizer.last["stop"] == ["a", "b", "c", "d"]


def test_a_clients_stop_that_is_a_special_token_goes_by_its_id(sanitizer_for):
    sanitizer = sanitizer_for()
    sanitizer.chat(user("Hi"), stop="<|box_start|>")
    assert sanitizer.last["stop_token_ids"] == [705, 701, 715]


def test_the_engine_matches_the_operators_stop_in_an_echoed_stream(sanitizer_for):
    sanitizer = sanitizer_for(stop=["END OF IT"])
    sanitizer.chat(user("Hi"), stream=True, echo=True)
    assert "END OF IT" in sanitizer.last["stop"]
