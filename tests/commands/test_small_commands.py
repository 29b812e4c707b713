import json
import subprocess
import sys

import pytest

from proxy.cli import main
from proxy.models.template import ChatTemplate
from tests.support.files import flag, oriented


def test_tokens_takes_a_files_upright_size(tmp_path, capsys):
    (photo := tmp_path / "photo.jpg").write_bytes(oriented(flag(640, 480), 6))
    main(["tokens", "--profile", "qwen2.5-vl", "--json", str(photo), "640x480"])
    assert json.loads(capsys.readouterr().out) == [{"width": 640, "height": 480, "tokens": 393}] * 2


@pytest.mark.parametrize(("content", "words"), [(b"Hello", "not an image"), (b"\xff\xd8\xff", "corrupt")])
def test_tokens_names_a_file_that_it_cannot_read(content, words, tmp_path, capsys):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(SystemExit):
        main(["tokens", "--profile", "internvl", str(tmp_path / "file")])
    assert words in capsys.readouterr().err


def test_profiles_lists_the_operators_too(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("extends: internvl\ntitle: My own")
    main(["profiles", "--profiles-dir", str(tmp_path)])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["mine", "My", "own", "2306"] in rows
    assert ["smolvlm", "SmolVLM", "862"] in rows


def test_template_prints_one_that_renders(capsys):
    main(["template", "--profile", "internvl"])
    prompt = ChatTemplate(capsys.readouterr().out, "printed").render([{"role": "user", "content": "<image>Hi"}])
    assert prompt == "<|im_start|>user\n<image>Hi<|im_end|>\n<|im_start|>assistant\n"


def test_template_says_when_there_is_none(capsys):
    with pytest.raises(SystemExit):
        main(["template", "--profile", "llama4"])
    assert "no template" in capsys.readouterr().err


def test_the_other_commands_add_no_imports_to_serve():
    script = "import sys, proxy.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"proxy.upstreams.service", "proxy.cli.terminal", "transformers", "PIL"} & set(loaded)
