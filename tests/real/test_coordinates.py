"""Clicks through real engines whose template renders tools and whose max_pixels is low, unlike the proxy's files."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from tests.real.conftest import BED, running
from tests.support.engine import events_of, streamed_text
from tests.support.requests import fixes_of, image, user
from tests.support.servers import free_port, wait_for

LIMIT = {"max_pixels": 640 * 28 * 28}
SCREEN = user("Click the button.", image(1920, 1080))
POINT = {"type": "object", "properties": {"x": {"type": "integer"}, "y": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "click", "description": "Click a pixel.", "parameters": POINT}}]
RENDERS_TOOLS = "{% if tools %}<|im_start|>system\nYou may call: {{ tools | tojson }}<|im_end|>\n{% endif %}"
# The middle of the screen in the 924x504 pixels that the engine makes of it, and in the 588x336 of 258 tokens.
MIDDLE_DIRECTLY, MIDDLE_RESIZED = (462, 252), (294, 168)
ANSWERS = ["pyautogui.click(%d, %d)", "(%d,%d)", '{"action": "click", "x": %d, "y": %d}']
CALL = '<tool_call>\n{"name": "click", "arguments": {"x": %d, "y": %d}}\n</tool_call>'


@pytest.fixture(scope="module")
def original():
    """The bed's folder of the model, which the proxy is given."""
    subprocess.run([BED / "run", "install"], check=True)
    checksum = subprocess.check_output(["cksum", BED / "make_models.py"], text=True).split()[0]
    home = Path(os.environ.get("ENGINES_HOME") or Path.home() / ".cache" / "vlm-proxy-engines")
    return home / f"models-{checksum}" / "qwen_think"


@pytest.fixture(scope="class", params=["vllm", "lmdeploy"])
def engine(request, original, tmp_path_factory):
    """Its `will_write` scripts the model's answer."""
    kind, port, folder = request.param, free_port(), tmp_path_factory.mktemp("coordinates")
    model, script = shutil.copytree(original, folder / "qwen"), folder / "script"
    (model / "chat_template.jinja").write_text(RENDERS_TOOLS + (original / "chat_template.jinja").read_text())
    if kind == "vllm":
        flags = [
            "--enable-auto-tool-choice",
            "--tool-call-parser",
            "hermes",
            "--mm-processor-kwargs",
            json.dumps(LIMIT),
        ]
    else:
        flags = ["--tool-call-parser", "qwen2d5"]
        processor = model / "preprocessor_config.json"
        processor.write_text(json.dumps(json.loads(processor.read_text()) | LIMIT))
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))

    def will_write(text):
        text += "<|im_end|>"
        script.write_text(json.dumps(tokenizer.encode(text, add_special_tokens=False).ids) if kind == "vllm" else text)

    will_write("Ready.")
    command = [BED / "run", kind, os.path.relpath(model, original.parent), str(port), *flags]
    with running(command, port, "/health", folder / "engine.log", SCRIPT=str(script), LMD_REPLY=str(script)) as client:
        client.will_write = will_write
        yield client


def answer_of(client, streamed, **fields):
    """The text and the calls' arguments, and the reported codes about coordinates."""
    response = client.chat(SCREEN, stream=streamed, max_tokens=80, **fields)
    assert response.status_code == 200, response.text
    if streamed:
        text = streamed_text(response)
        said = [choice["delta"] for event in events_of(response) for choice in event["choices"]]
    else:
        said = [response.json()["choices"][0]["message"]]
        text = said[0]["content"] or ""
    arguments = "".join(
        call["function"].get("arguments") or "" for each in said for call in each.get("tool_calls") or ()
    )
    return text + arguments, {code for code in fixes_of(response) if code.startswith("coordinates")}


class TestClicks:
    @pytest.mark.parametrize("fields", [{}, {"tools": TOOLS}], ids=["plain", "tools"])
    def test_a_click_lands_where_it_does_directly(self, engine, proxy_with, original, fields):
        # The proxy is not told of the engine's limit. It learns that by /tokenize on vLLM, and by usage on LMDeploy.
        proxy = proxy_with("--model-source", original, "--max-image-tokens", 258)
        assert proxy.chat(user(image()), max_tokens=1).status_code == 200
        assert "the scheme cells fits" in wait_for(lambda: proxy.log.read_text().partition("Images:")[2], 600)
        for streamed in (True, False):
            for answer in [CALL] if fields else ANSWERS:
                engine.will_write(answer % MIDDLE_DIRECTLY)
                direct, _ = answer_of(engine, streamed, **fields)
                assert str(MIDDLE_DIRECTLY[0]) in direct
                engine.will_write(answer % MIDDLE_RESIZED)
                assert answer_of(proxy, streamed, **fields) == (direct, {"coordinates_mapped"})
            engine.will_write(place := '{"coordinate": [48.8584, 2.2945]}')
            assert answer_of(proxy, streamed, **fields)[0] == place
        assert "--processor-kwargs" not in proxy.log.read_text()

    def test_without_probes_another_max_pixels_turns_mapping_off(self, engine, proxy_with, original):
        proxy = proxy_with("--model-source", original, "--max-image-tokens", 1500, "--probe", "off")
        engine.will_write(click := '{"point_2d": [462, 252]}')
        for streamed in (False, True):
            assert answer_of(proxy, streamed) == (click, {"coordinates_unmapped"})
        assert proxy.log.read_text().count("--processor-kwargs") == 1
