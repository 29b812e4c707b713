import os
import subprocess
import sys
from pathlib import Path

import pytest

from proxy.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
UPSTREAM = ["serve", "--upstream", "http://127.0.0.1:1"]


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


def test_the_other_commands_add_no_imports_to_serve():
    script = "import sys, proxy.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"proxy.upstreams.service", "proxy.cli.terminal", "transformers"} & set(loaded)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["profiles"],
        ["explain", str(EXAMPLES / "typed-marker.json"), "--profile", "qwen2.5-vl", "--json"],
        ["explain", str(EXAMPLES / "typed-marker.json"), "--profile", "qwen2.5-vl", "--json", "--context-length", "9"],
    ],
)
def test_a_reader_that_has_left_ends_a_command_quietly(arguments, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as output:  # Closing it flushes it, as Python does at exit.
        monkeypatch.setattr("sys.stdout", output)
        with pytest.raises(SystemExit) as stopped:
            main(arguments)
    assert stopped.value.code == 141


def test_the_help_shows_the_words_that_a_flag_takes(capsys):
    with pytest.raises(SystemExit):
        main(["serve", "--help"])
    shown = capsys.readouterr().out
    for flag in ("--oversize resize|reject", "--split pages|off", "--disable STAGE", "--max-images N"):
        assert flag in shown
