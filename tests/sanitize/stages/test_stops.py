import pytest

from tests.support.engine import completion
from tests.support.requests import user


def test_vllm_gets_this_vocabularys_ids_beside_the_clients(start):
    proxy, engine = start()
    response = proxy.chat(user("Hi"), stop="END", stop_token_ids=[5, 701], max_tokens=9)
    assert response.headers["x-vlm-proxy-fixes"] == "stop_tokens_added"
    assert (engine.last["stop"], engine.last["stop_token_ids"]) == ("END", [5, 701, 705])


@pytest.mark.parametrize(("model", "is_cut"), [("qwen", False), ("internvl", True), ("internvl_hf", True)])
@pytest.mark.parametrize("kind", ["vllm", "somebody"])
def test_a_spelled_out_end_of_turn_ends_only_the_reply_of_a_model_that_ends_so(start, model, kind, is_cut):
    proxy, engine = start(model, kind)
    engine.reply = lambda body: completion("A turn ends with <|im_end|> in ChatML.")
    answer = proxy.chat(user("Explain ChatML.")).json()["choices"][0]["message"]["content"]
    assert answer == ("A turn ends with" if is_cut else "A turn ends with <|im_end|> in ChatML.")
    assert is_cut or "stop" not in engine.last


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
