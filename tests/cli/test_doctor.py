"""Against the recording engine, which can be any release. tests/real/test_doctor.py has the real ones."""

import pytest

from proxy.cli import main
from tests.support.engine import completion, refusal
from tests.support.requests import sizes_in, urls_in


@pytest.fixture
def doctor(capsys):
    def run(engine, *flags):
        status = 0
        try:
            main(["doctor", "--upstream", engine.url, *flags])
        except SystemExit as stopped:
            status = stopped.code
        return status, " ".join(capsys.readouterr().out.split())

    return run


def images_sent(engine):
    return [sizes for body in engine.requests if (sizes := sizes_in(body))]


def test_a_healthy_engine_passes_and_the_sources_are_named(engine_for, doctor):
    status, said = doctor(engine_for())
    assert status == 0
    assert all(words in said for words in ("release 0.35.0 the engine", "qwen2.5-vl config.json", "ok stopping"))


def test_an_end_of_turn_that_is_printed_is_named(engine_for, doctor):
    engine = engine_for("internvl")
    engine.reply = lambda body: completion("Paris" if "stop" in body else "Paris <|im_end|> \x1b[2J", "stop")
    status, said = doctor(engine)
    assert (status, f"does not stop at <|im_end|> (id {engine.encode('<|im_end|>')[0]})" in said) == (1, True)


def test_a_wordy_model_is_not_taken_for_a_runaway(engine_for, doctor):
    engine = engine_for()
    engine.reply = lambda body: completion("Well", "length", completion_tokens=body["max_tokens"])
    status, said = doctor(engine)
    assert (status, "note stopping" in said) == (0, True)


def test_vllm_0_5_4_gets_one_image_at_a_time_and_never_one_tile(engine_for, doctor):
    engine = engine_for("internvl", release="0.5.4")
    status, said = doctor(engine)
    assert (status, "known fault" in said) == (1, True)
    assert images_sent(engine) == [[(1280, 960)], [(896, 896)]]


def test_vllm_0_7_gets_several_deepseek_images_only_untiled(engine_for, doctor, monkeypatch):
    monkeypatch.setattr("proxy.cli.diagnostics.images._SMALL", (500, 500))
    monkeypatch.setenv("VLM_PROXY_DISABLE", "budget,history,placeholders")
    doctor(engine := engine_for("deepseek", release="0.7.3"))
    assert images_sent(engine)[-1] == [(384, 384)] * 4


@pytest.mark.parametrize(
    ("model", "release", "flag"), [("novel", "0.7.3", "--profile NAME"), ("internvl", "0.1.dev1", "--engine-release")]
)
def test_no_image_is_sent_where_a_fault_cannot_be_ruled_out(engine_for, doctor, model, release, flag):
    engine = engine_for(model, release=release)
    assert flag in doctor(engine)[1]
    assert engine.requests
    assert images_sent(engine) == []


@pytest.mark.parametrize(("flags", "status"), [((), 0), (("--max-images", "4"), 1)])
def test_the_engines_image_limit_is_a_problem_only_below_the_proxys(engine_for, doctor, flags, status):
    engine = engine_for(release="0.7.3")
    too_many = "At most 1 image(s) may be provided in one request."
    engine.reply = lambda body: refusal(too_many) if len(urls_in(body)) > 1 else completion()
    found, said = doctor(engine, *flags)
    assert (found, "--max-images 1" in said, "--limit-mm-per-prompt image=4" in said) == (status, True, True)


def test_a_wrong_count_names_the_flag_and_ends_the_probes(engine_for, doctor):
    engine = engine_for()
    engine.reply = lambda body: completion(prompt_tokens=300)
    status, said = doctor(engine)
    assert (status, "--processor-kwargs" in said, len(images_sent(engine))) == (1, True, 1)


def test_a_missing_template_names_the_command_that_prints_one(engine_for, doctor):
    status, said = doctor(engine_for(templated=False))
    assert (status, "vlm-proxy template --profile qwen2.5-vl" in said) == (1, True)


def test_an_engine_that_is_locked_or_loading_is_a_problem(engine_for, doctor):
    engine = engine_for(key="sesame")
    status, said = doctor(engine)
    assert (status, "--upstream-api-key" in said) == (1, True)
    assert doctor(engine, "--upstream-api-key", "sesame")[0] == 0
    engine.loading = True
    assert "finished loading" in doctor(engine)[1]


def test_an_engine_model_that_is_not_loaded_is_a_problem(engine_for, doctor, tmp_path):
    engine, config = engine_for(), tmp_path / "config.yaml"
    config.write_text(f"models: {{tuned: {{upstreams: ['{engine.url}'], engine_model: tuned}}}}")
    status, said = doctor(engine, "--config", str(config))
    assert (status, "does not list tuned" in said) == (1, True)


@pytest.mark.parametrize(("release", "is_named"), [("0.20.0", True), ("0.35.0", False)])
def test_a_recipes_launch_flag_is_named_for_the_releases_that_have_it(engine_for, doctor, release, is_named):
    _, said = doctor(engine_for("deepseek", release=release), "--profile", "deepseek-ocr")
    assert ("Start vLLM with --logits-processors" in said) == is_named


def test_a_default_that_the_engine_is_not_known_to_take_is_named(engine_for, doctor):
    assert "default for skip_special_tokens is not sent" in doctor(engine_for("docling", kind="other"))[1]


def test_an_engine_with_a_flag_for_special_tokens_has_it_named_and_may_print_its_stop(engine_for, doctor):
    engine = engine_for("docling", kind="llamacpp")
    engine.reply = lambda body: completion("Paris<|end_of_text|>")
    _, said = doctor(engine, "--profile", "granite-docling")
    assert all(words in said for words in ("Start llama.cpp with --special", "ok stopping"))


def test_a_template_that_leaves_tools_out_is_named_with_the_parser_that_is_needed(engine_for, doctor):
    status, said = doctor(engine_for("strict"))
    assert (status, "note tools The template leaves tools out" in said) == (0, True)
    assert "vLLM needs --enable-auto-tool-choice --tool-call-parser hermes" in said
    assert "note tools" not in doctor(engine_for())[1]
