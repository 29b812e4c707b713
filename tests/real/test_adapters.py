"""A real LoRA adapter on vLLM: the weights that answer through the proxy are those that answer directly."""

import json
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.real.conftest import BED, running
from tests.support.requests import image, user
from tests.support.servers import free_port

QUESTION = user(image(), "What is it?")
RANK, WIDTH = 8, 128


@pytest.fixture(scope="module")
def adapter(tmp_path_factory):
    """Random weights for one layer, large enough to outweigh those of the made-up model."""
    folder, random = tmp_path_factory.mktemp("adapter"), np.random.default_rng(0)
    layer = "base_model.model.model.layers.0.mlp.down_proj"
    shapes = {f"{layer}.lora_A.weight": (RANK, WIDTH), f"{layer}.lora_B.weight": (WIDTH, RANK)}
    weights = {name: random.normal(0, 1e4, shape).astype("float32") for name, shape in shapes.items()}
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": RANK, "lora_alpha": RANK, "target_modules": ["down_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("engine") / "engine.log"
    command = [BED / "run", "vllm", "qwen", str(port), "--served-model-name", "base", "--enable-lora"]
    with running(command, port, "/health", log, VLLM_ALLOW_RUNTIME_LORA_UPDATING="1") as client:
        yield client


@pytest.fixture
def proxy_for(engine, stack, tmp_path):
    def start(name, **entry):
        port, config = free_port(), tmp_path / "config.yaml"
        config.write_text(json.dumps({"models": {name: {"upstreams": [engine.url], **entry}}}))
        command = [sys.executable, "-m", "proxy", "serve", "--config", config, "--port", str(port)]
        return stack.enter_context(running(command, port, "/readyz", tmp_path / "proxy.log"))

    return start


def answer(client, model):
    """The status, and the tokens that were written."""
    response = client.chat(QUESTION, model=model, max_tokens=4, temperature=0, return_token_ids=True)
    return response.status_code, response.json()["choices"][0]["token_ids"] if response.is_success else None


def test_an_adapter_answers_while_it_is_loaded_and_nothing_does_afterwards(engine, proxy_for, adapter):
    proxy, named = proxy_for("tuned"), {"lora_name": "tuned"}
    engine.post("/v1/load_lora_adapter", json=named | {"lora_path": str(adapter)}).raise_for_status()
    through_proxy, direct = answer(proxy, "tuned"), answer(engine, "tuned")
    assert direct[0] == 200
    assert through_proxy == direct != answer(engine, "base")

    engine.post("/v1/unload_lora_adapter", json=named).raise_for_status()
    for _ in range(2):
        assert answer(proxy, "tuned") == answer(engine, "tuned") == (404, None)


def test_an_engine_model_that_was_never_loaded_is_not_found(engine, proxy_for):
    assert answer(proxy_for("absent", engine_model="absent"), "absent") == answer(engine, "absent") == (404, None)


def test_another_name_for_the_model_needs_its_engine_model(engine, proxy_for):
    assert answer(proxy_for("eyes", engine_model="base"), "eyes") == answer(engine, "base")
    assert answer(proxy_for("tuned"), "tuned") == (404, None)  # This may be an adapter that a restart has unloaded.
