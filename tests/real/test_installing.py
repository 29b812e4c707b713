"""The proxy as users get it: installed outside the checkout, and the demo."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, cwd):
    result = subprocess.run(
        [*map(str, command)], cwd=cwd, capture_output=True, text=True, env=os.environ | {"COLUMNS": "200"}
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_has_its_profiles_and_templates_and_no_torch(tmp_path, source):
    uv, python = [sys.executable, "-m", "uv"], tmp_path / "env" / "bin" / "python"
    run(*uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    if source == "wheel":
        run(*uv, "build", "--out-dir", "dist", ROOT, cwd=tmp_path)
    wanted = next((tmp_path / "dist").glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    run(*uv, "pip", "install", "--python", python, "--constraint", ROOT / "constraints.txt", wanted, cwd=tmp_path)

    printed = run(python.with_name("vlm-proxy"), "tokens", "--profile", "internvl", "--json", "480x360", cwd=tmp_path)
    assert json.loads(printed) == [{"width": 480, "height": 360, "tokens": 3330}]
    render = "from proxy import app; from proxy.models.template import shipped as s; "
    render += "print(s('phi3.jinja', {}).render([{'role': 'user', 'content': 'Hi'}]))"
    assert run(python, "-c", render, cwd=tmp_path).split() == ["<|user|>", "Hi<|end|>", "<|assistant|>"]
    assert not re.search(r"^torch", run(*uv, "pip", "freeze", "--python", python, cwd=tmp_path), re.MULTILINE)


def test_the_demo_shows_each_request_wrong_directly_and_right_through_the_proxy(tmp_path):
    printed = run(ROOT / "scripts" / "demo", cwd=tmp_path)
    rows = re.findall(r"^│ (\w+).*?│(.*?)│(.*?)│", printed.lower(), re.MULTILINE)
    assert [(word in direct, word in proxied) for word, direct, proxied in rows] == [(False, True)] * 4
