import pytest

from proxy.cli import main
from proxy.settings.sources import Sources

UPSTREAM = ["serve", "--upstream", "http://127.0.0.1:1"]


def test_flags_win_over_variables_and_variables_over_the_file(tmp_path, monkeypatch):
    (config := tmp_path / "proxy.yaml").write_text("upstream: http://engine/v1\nport: 1\nmax-images: 1\nworkers: 1\n")
    for name, value in {
        "PORT": "2",
        "MAX_IMAGES": "2",
        "ALLOW_MEDIA_HOST": "a, b",
        "PROCESSOR_KWARGS": '{"x": 1}',
    }.items():
        monkeypatch.setenv(f"VLM_PROXY_{name}", value)
    chosen = Sources({"port": "3"}, config).load()
    assert (chosen.upstream, chosen.port, chosen.max_images, chosen.workers) == ("http://engine", 3, 2, 1)
    assert (chosen.allow_media_host, chosen.processor_kwargs) == (["a", "b"], {"x": 1})


def test_the_port_variable_that_kubernetes_injects_is_not_taken_for_ours(monkeypatch):
    monkeypatch.setenv("VLM_PROXY_PORT", "tcp://service:80")
    assert Sources({"upstream": "http://engine"}).load().port == 8080


@pytest.mark.parametrize(
    ("arguments", "file", "words"),
    [
        (["serve"], None, "give --upstream"),
        (["serve", "--upstream", "localhost:8000"], None, "--upstream: expected a URL"),
        ([*UPSTREAM, "--max-images", "0"], None, "--max-images: Input should be greater than 0"),
        ([*UPSTREAM, "--processor-kwargs", "{"], None, "--processor-kwargs"),
        ([*UPSTREAM, "--profile", "qwen"], None, "choose from"),
        ([*UPSTREAM, "--model-source", "/no/such"], None, "neither a folder nor a hub id"),
        ([*UPSTREAM, "--chat-template"], "{% if %}", "--chat-template"),
        ([*UPSTREAM, "--chat-template"], "No messages here", "leaves out the user's message"),
        ([*UPSTREAM, "--config"], "max_image: 3", "did you mean 'max_images'"),
        ([*UPSTREAM, "--config"], "engine_release: 0.10", "in quotes"),
        (["tokens", "1x1"], None, "give --model-source or --profile"),
        (["tokens", "--profile", "internvl", "0x5"], None, "not a size"),
        (
            ["tokens", "--profile", "internvl", "--processor-kwargs", '{"max_dynamic_patch": 0}', "5x5"],
            None,
            "--processor-kwargs",
        ),
    ],
)
def test_a_mistake_is_named_before_anything_starts(arguments, file, words, tmp_path, capsys):
    if file:
        (tmp_path / "file").write_text(file)
    with pytest.raises(SystemExit) as stopped:
        main(arguments + [str(tmp_path / "file")] * bool(file))
    assert (stopped.value.code, words in capsys.readouterr().err) == (2, True)


def test_tokens_prints_a_table(folders, capsys):
    main(["tokens", "--model-source", str(folders / "qwen"), "640x480", "4000x1"])
    assert capsys.readouterr().out.split() == ["640x480", "393", "tokens", "4000x1", "refused", "by", "the", "model"]
