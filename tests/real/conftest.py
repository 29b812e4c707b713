"""Real engines from `bed/`, one for each test class, and the proxy as the installed command."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.servers import Client, free_port, wait_for

BED = Path(__file__).parent / "bed"
LAUNCHERS = {"llama.cpp": "gguf-engines/run", "ollama": "gguf-engines/run", "sglang": "sglang-cpu/run"}
CONTEXT_FLAGS = ("--max-model-len", "--session-len", "--context-length")


def pytest_configure(config):
    config.addinivalue_line("markers", "matrix: left out of scripts/test-engines, and run by scripts/test-matrix")
    config.addinivalue_line(
        "markers", "differential: in tests/real/differential, all of which scripts/test-matrix runs"
    )


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.slow)
        if Path(__file__).with_name("differential") in item.path.parents:
            item.add_marker(pytest.mark.differential)


def _reserve(port):
    """Keeps the kernel from giving the port to another worker while an engine starts. The engine can still bind it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", port))
    return holder


@contextmanager
def running(command, port, ready_path, log, **environment):
    reservation = _reserve(port)
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            stdout=output,
            stderr=output,
            stdin=subprocess.DEVNULL,
            env=os.environ | environment,
            process_group=0,
        )
    client = Client(f"http://127.0.0.1:{port}", None)
    client.log = log
    try:
        wait_for(lambda: process.poll() is not None or client.answers(ready_path), 900)
        assert process.poll() is None, log.read_text()[-4000:]
        client.model = client.get("/v1/models").json()["data"][0]["id"]
        yield client
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # the group that was made for it above
        process.wait()
        reservation.close()


@pytest.fixture(scope="class")
def engine(request, tmp_path_factory):
    """The engine that the class's `ENGINE` names: its kind, its model and more flags.

    A kind with a release, such as `vllm-0.7.3`, is an old engine. `ENVIRONMENT` adds variables, as pairs.
    """
    kind, model, *flags = request.cls.ENGINE
    port, folder = free_port(), tmp_path_factory.mktemp(model)
    record, prompt_log, token_script = folder / "prompts.jsonl", folder / "sequences.jsonl", folder / "script.json"
    image_log = folder / "images.txt"
    prompt_log.touch()
    image_log.touch()
    token_script.write_text("[]")
    environment = {
        "LMD_LOG": str(record),
        "LMD_REPLY": str(folder / "reply"),
        "PROMPT_LOG": str(prompt_log),
        "IMAGE_LOG": str(image_log),
        "SCRIPT": str(token_script),
        **dict(getattr(request.cls, "ENVIRONMENT", ())),
    }
    launcher = BED / LAUNCHERS.get(kind, "old/run" if "-" in kind else "run")
    command = [launcher, kind, model, str(port), *flags]
    ready_path = "/api/version" if kind == "ollama" else "/health"
    with running(command, port, ready_path, folder / "engine.log", **environment) as client:

        def prompt_of(response):
            """The prompt that the model was given. On vLLM, the request must have `return_token_ids`."""
            assert response.status_code == 200, response.text
            if kind.startswith("lmdeploy"):
                return json.loads(record.read_text().splitlines()[-1])["prompt"]
            tokens = response.json()["prompt_token_ids"]
            return client.post("/detokenize", json={"tokens": tokens}).json()["prompt"]

        client.context = next((int(value) for flag, value in pairwise(flags) if flag in CONTEXT_FLAGS), 4096)
        client.kind, client.prompt_of, client.script = kind, prompt_of, folder / "reply"
        client.prompt_log, client.image_log, client.token_script = prompt_log, image_log, token_script
        yield client


@pytest.fixture
def script(engine):
    """Sets what LMDeploy's stand-in for a model writes."""
    yield engine.script.write_text
    engine.script.unlink(missing_ok=True)


def _proxy(engine, folder, flags):
    port = free_port()
    command = [sys.executable, "-m", "proxy", "serve", "--upstream", engine.url, "--port", str(port), *map(str, flags)]
    return running(command, port, "/readyz", folder / f"proxy-{port}.log")


@pytest.fixture(scope="class")
def proxy(request, engine, tmp_path_factory):
    """With only --upstream given, and the class's `PROXY_FLAGS` if it has any."""
    with _proxy(engine, tmp_path_factory.mktemp("proxy"), getattr(request.cls, "PROXY_FLAGS", ())) as client:
        yield client


@pytest.fixture(scope="class")
def shared_proxy_with(engine, tmp_path_factory):
    """Like `proxy_with`, but the tests of a class that give the same flags get the same proxy."""
    with ExitStack() as stack:
        yield cache(lambda *flags: stack.enter_context(_proxy(engine, tmp_path_factory.mktemp("proxy"), flags)))


@pytest.fixture
def proxy_with(engine, stack, tmp_path):
    return lambda *flags: stack.enter_context(_proxy(engine, tmp_path, flags))
