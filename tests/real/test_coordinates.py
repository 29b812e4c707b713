"""Places through real engines whose max_pixels is lower than the proxy's files say, with a scripted model."""

import base64
import io
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
from PIL import Image
from starlette.requests import Request
from starlette.responses import Response
from tokenizers import Tokenizer

from proxy.core.conversation import Route
from proxy.discovery.learning.meters import QUESTION
from tests.real.conftest import BED, running
from tests.support.requests import error_of, image, user
from tests.support.routes import CONVERSATION_ROUTES, body_for
from tests.support.servers import Client, free_port, serving, wait_for

LIMIT = {"max_pixels": 640 * 28 * 28}
SCREEN = user("Where is the button?", image(1920, 1080))
DIRECTLY = (924, 504)  # The engine makes this of the screen.
POINT = {"type": "object", "properties": {"x": {"type": "integer"}, "y": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "press", "description": "Press a pixel.", "parameters": POINT}}]
RENDERS_TOOLS = "{% if tools %}<|im_start|>system\nYou may call: {{ tools | tojson }}<|im_end|>\n{% endif %}"
CALL = '<tool_call>\n{"name": "press", "arguments": {"x": X, "y": Y}}\n</tool_call>'


class Pointer:
    """Stands before the engine, and scripts `answer` for each call, with X and Y as the middle of that call's image."""

    def __init__(self, url, will_write):
        self.url, self.will_write = url, will_write
        self.answer, self.calls = "Ready.", 0

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        content = await request.body()
        if request.url.path in CONVERSATION_ROUTES and (file := re.search(rb"base64,([^\"]+)", content)):
            self.calls += QUESTION.encode() not in content  # A probe of the image's cost is no look at it.
            self._script(json.loads(content), Image.open(io.BytesIO(base64.b64decode(file[1]))).size)
        async with httpx.AsyncClient(timeout=300, trust_env=False) as client:
            headers = {"content-type": "application/json"}
            reply = await client.request(request.method, self.url + request.url.path, content=content, headers=headers)
        await Response(reply.content, reply.status_code, media_type=reply.headers.get("content-type"))(
            scope, receive, send
        )

    def _script(self, body, size):
        width, height = DIRECTLY if size[0] * size[1] > LIMIT["max_pixels"] else size
        text = self.answer.replace("X", str(width // 2)).replace("Y", str(height // 2))
        last = (body.get("messages") or body["input"])[-1]
        self.will_write(text.removeprefix(last["content"]) if last["role"] == "assistant" else text)


@pytest.fixture(scope="module")
def original():
    """The bed's folder of the model, which the proxy is given."""
    subprocess.run([BED / "run", "install"], check=True)
    checksum = subprocess.check_output(["cksum", BED / "make_models.py"], text=True).split()[0]
    home = Path(os.environ.get("ENGINES_HOME") or Path.home() / ".cache" / "vlm-proxy-engines")
    return home / f"models-{checksum}" / "qwen_think"


@pytest.fixture(scope="class", params=["vllm", "lmdeploy"])
def engine(request, original, tmp_path_factory):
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
    with running(command, port, "/health", folder / "engine.log", SCRIPT=str(script), LMD_REPLY=str(script)) as real:
        pointer = Pointer(real.url, will_write)
        with serving(pointer) as url:
            client = Client(url, real.model)
            client.pointer = pointer
            yield client


def answer_of(client, route, streamed, **fields):
    """The text and the calls' arguments, on any route."""
    body = {"model": client.model, **body_for(route, [SCREEN], 200), "stream": streamed, **fields}
    response = client.post(route, json=body)
    assert response.status_code == 200, response.text
    if not streamed:
        return "".join(texts_in(response.json()))
    events = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: {")]
    assert not any("error" in event for event in events), events[-1]
    if route is Route.RESPONSES:
        return "".join(event["delta"] for event in events if event["type"] == "response.output_text.delta")
    return "".join(texts_in(events))


def texts_in(value, key=None):
    if isinstance(value, str) and key in ("content", "text", "arguments"):
        yield value
    for name, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from texts_in(item, name)


class TestPlaces:
    def test_a_place_is_where_it_is_directly_and_data_stays(self, engine, proxy_with, original):
        # The proxy is not told of the engine's limit. It learns that by /tokenize on vLLM, and by usage on LMDeploy.
        proxy, pointer = proxy_with("--model-source", original, "--max-image-tokens", 258), engine.pointer
        assert proxy.chat(user(image()), max_tokens=1).status_code == 200
        assert "the scheme cells fits" in wait_for(lambda: proxy.log.read_text().partition("Images:")[2], 600)
        for streamed in (True, False):
            for answer, calls in [('{"point_2d": [X, Y]}', 1), ("Rows [120, 45]; it is at (X, Y).", 2)]:
                pointer.answer = answer
                direct = answer_of(engine, Route.CHAT, streamed)
                assert direct == answer.replace("X", "462").replace("Y", "252")
                for route in CONVERSATION_ROUTES:
                    pointer.calls = 0
                    assert (answer_of(proxy, route, streamed), pointer.calls) == (direct, calls), route
            pointer.answer = CALL
            direct = answer_of(engine, Route.CHAT, streamed, tools=TOOLS)
            assert (answer_of(proxy, Route.CHAT, streamed, tools=TOOLS), "462" in direct) == (direct, True)
        assert "--processor-kwargs" not in proxy.log.read_text()

    def test_without_probes_another_max_pixels_makes_a_place_an_error(self, engine, proxy_with, original):
        proxy = proxy_with("--model-source", original, "--max-image-tokens", 1500, "--probe", "off")
        engine.pointer.answer = '{"point_2d": [X, Y]}'
        assert error_of(proxy.chat(SCREEN, max_tokens=80))[:2] == (400, "coordinates_ambiguous")
        streamed = proxy.chat(SCREEN, max_tokens=80, stream=True).text
        assert ("coordinates_ambiguous" in streamed, "462" in streamed) == (True, False)
        engine.pointer.answer = "A button."
        assert answer_of(proxy, Route.CHAT, False) == "A button."
        assert proxy.log.read_text().count("--processor-kwargs") == 1
