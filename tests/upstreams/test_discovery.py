import logging

import pytest

from tests.support.engine import completion
from tests.support.requests import QWEN_MARKER, image, outline, sizes_in, user


@pytest.fixture(autouse=True)
def _log(caplog):
    caplog.set_level(logging.INFO, "proxy")


def warnings_in(caplog):
    return " ".join(record.message for record in caplog.records if record.levelno == logging.WARNING)


def test_what_was_found_is_logged_in_a_few_lines(start, caplog):
    start()
    assert [line.split(" at ")[0] for line in caplog.messages] == [
        "Engine:   vLLM 0.35.0",
        "Model:    alias, profile qwen2.5-vl (config.json)",
        "Context:  4096 tokens (from the engine)",
        "Stops:    <|im_end|> (705), <|endoftext|> (701)",
        "Template: the engine's",
    ]


def test_with_the_hub_unreachable_the_name_and_the_engine_are_enough(start, caplog, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    proxy, engine = start(root="somebody/Qwen2.5-VL-7B-tuned")
    assert "--model-source" in warnings_in(caplog)
    assert proxy.chat(user("word " * 5000)).status_code == 400
    proxy.chat(user(image(4032, 3024)))
    assert (engine.last["stop_token_ids"], sizes_in(engine.last)) == ([705, 701], [(1736, 1288)])
    assert "chat_template" not in engine.last


def test_an_alias_with_no_files_names_the_flags_and_still_defuses_markers(start, caplog):
    proxy, engine = start(kind="lmdeploy", release="", root="alias")
    for flag in ("--model-source", "--profile", "--context-length", "--engine-release"):
        assert flag in warnings_in(caplog)
    proxy.chat(user(f"What is {QWEN_MARKER}?"))
    assert "<|" not in outline(engine.last["messages"][0])


def test_model_source_stands_in_for_an_alias(start, folders, caplog):
    start(root="alias", model_source=str(folders / "qwen"))
    assert "profile qwen2.5-vl (config.json)" in caplog.text
    assert warnings_in(caplog) == ""


def test_a_model_without_a_profile_stops_where_its_template_ends_a_turn(start):
    proxy, engine = start("novel")
    proxy.chat(user("Hi"))
    assert engine.last["stop_token_ids"] == [705, 701]


@pytest.mark.parametrize(("actual", "warnings"), [(2700, 0), (400, 1), (9000, 1)])
def test_a_count_far_from_the_prediction_is_one_warning_that_names_the_flag(start, caplog, actual, warnings):
    proxy, engine = start(context=32768)
    engine.reply = lambda _: completion(prompt_tokens=actual)
    for _ in range(2):
        proxy.chat(user(image(1920, 1080)))
    assert warnings_in(caplog).count("--processor-kwargs") == warnings
