import json
import logging
import shutil

import pytest

from tests.support.engine import completion, refusal
from tests.support.requests import QWEN_MARKER, assistant, image, outline, sizes_in, user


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


def test_with_the_hub_unreachable_the_name_and_the_engine_are_enough(sanitizer_for, caplog, monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    sanitizer = sanitizer_for(root="somebody/Qwen2.5-VL-7B-tuned")
    assert "--model-source" in warnings_in(caplog)
    assert sanitizer.chat(user("word " * 5000)).refusal[0] == 400
    sanitizer.chat(user(image(4032, 3024)))
    assert (sanitizer.last["stop_token_ids"], sizes_in(sanitizer.last)) == ([705, 701], [(1736, 1288)])
    assert "chat_template" not in sanitizer.last


def test_an_alias_with_no_files_names_the_flags_and_still_defuses_markers(sanitizer_for, caplog):
    sanitizer = sanitizer_for(kind="lmdeploy", release="", root="alias")
    sanitizer.chat(user(image()))
    for flag in ("--model-source", "--profile", "--context-length", "--engine-release"):
        assert flag in warnings_in(caplog)
    sanitizer.chat(user(f"What is {QWEN_MARKER}?"))
    assert "<|" not in outline(sanitizer.last["messages"][0])


def test_model_source_stands_in_for_an_alias(sanitizer_for, folders, caplog):
    sanitizer_for(root="alias", model_source=str(folders / "qwen"))
    assert "profile qwen2.5-vl (config.json)" in caplog.text
    assert warnings_in(caplog) == ""


def test_a_model_without_a_profile_stops_where_its_template_ends_a_turn(sanitizer_for):
    sanitizer = sanitizer_for("novel")
    sanitizer.chat(user("Hi"))
    assert sanitizer.last["stop_token_ids"] == [705, 701]


@pytest.mark.parametrize(
    ("options", "size"),
    [({"context": None, "root": "alias"}, (4032, 3024)), ({"context": 200_000, "release": "0.10.0"}, (1673, 1254))],
)
def test_pixels_are_capped_only_if_their_cost_is_unknown_and_an_overflow_stops_the_engine(
    sanitizer_for, caplog, options, size
):
    sanitizer = sanitizer_for("novel", **options)
    sanitizer.chat(user(image(4032, 3024)))
    assert sizes_in(sanitizer.last) == [size]
    assert "What an image costs this model is unknown" in warnings_in(caplog)


def test_it_has_its_marker_from_its_template(sanitizer_for):
    sanitizer = sanitizer_for("novel")
    sanitizer.chat(user("<|see|>?"), assistant(), user(image(), "a<|see|>b"))
    assert [outline(message) for message in sanitizer.last["messages"][::2]] == ["<\u200b|see|>?", "a@b"]


def test_its_image_cost_comes_from_transformers_processor(sanitizer_for, tmp_path, folders, caplog, monkeypatch):
    monkeypatch.setattr("proxy.discovery.learning.meters._MOST_PIXELS", 600_000)  # Larger probes take seconds.
    shutil.copytree(folders / "smolvlm", folder := tmp_path / "model")
    sizes = {"size": {"longest_edge": 448}, "max_image_size": {"longest_edge": 224}}
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_processor_type": "Idefics3ImageProcessor", **sizes})
    )
    (folder / "processor_config.json").write_text(
        json.dumps({"processor_class": "Idefics3Processor", "image_seq_len": 100})
    )
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
    sanitizer = sanitizer_for("smolvlm", "somebody", profile="generic", model_source=str(folder), max_image_tokens=400)
    sanitizer.chat(user(image(600, 600)))
    assert "measured by transformers' processor" in caplog.text
    assert [width / height for width, height in sizes_in(sanitizer.last)] == [2]  # two tiles, from four


def test_an_operators_profile_is_used(sanitizer_for, tmp_path, caplog):
    (tmp_path / "mine.yaml").write_text("extends: internvl\nmatch: {model_types: [novel_vl]}\n")
    sanitizer_for("novel", release="0.5.4", profiles_dir=tmp_path)
    assert ("profile mine (config.json)" in caplog.text, "Avoiding:" in caplog.text) == (True, True)


def test_sglang_is_recognised_and_its_limits_are_learned(start, caplog):
    proxy, engine = start(kind="sglang", root="alias")
    assert ("SGLang 1.0.1" in caplog.text, "profile qwen2.5-vl (config.json)" in caplog.text) == (True, True)
    engine.reply = lambda body: (
        refusal("Image count 2 exceeds limit 1 per request.") if len(sizes_in(body)) > 1 else completion()
    )
    assert proxy.chat(user(image()), assistant(), user(image()), stop=list("abcde")).status_code == 200
    assert (len(engine.last["stop"]), engine.last["stop_token_ids"]) == (5, [705, 701])


@pytest.mark.parametrize(("actual", "warnings"), [(2700, 0), (400, 1), (9000, 1)])
def test_a_count_far_from_the_prediction_is_one_warning_that_names_the_flag(start, caplog, actual, warnings):
    proxy, engine = start(context=32768)
    engine.reply = lambda _: completion(prompt_tokens=actual)
    for _ in range(2):
        proxy.chat(user(image(1920, 1080)))
    assert warnings_in(caplog).count("--processor-kwargs") == warnings
