"""The demo's model and its two processes."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from proxy.core.errors import ConfigError

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
_START_SECONDS = 600


def model_folder(folder: Path) -> Path:
    """The model with tiling off, which makes an image thirteen times cheaper for a CPU."""
    from huggingface_hub import snapshot_download

    try:
        source = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"]))
    except Exception as error:  # The hub's client raises a dozen kinds.
        raise ConfigError(f"{MODEL} could not be downloaded: {error}") from None
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("onnx"), copy_function=shutil.copyfile)
    settings = folder / "preprocessor_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_bytes()) | {"do_image_splitting": False}))
    return folder


def free_port(wanted: int = 0) -> int | None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        try:
            probe.bind(("127.0.0.1", wanted))
        except (OSError, OverflowError):
            return None
        return int(probe.getsockname()[1])


@contextmanager
def running(arguments: list[str], ready_url: str, log: Path) -> Iterator[None]:
    """Runs a Python module as a server for the length of the block, which begins once the server answers."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VLM_PROXY_")}
    environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with log.open("wb") as output:
        command = [sys.executable, "-m", *arguments]
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, cwd=log.parent)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(ready_url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise ConfigError(f"{arguments[0]} did not start:\n{log.read_text(errors='replace')[-2000:]}")
            time.sleep(0.5)
        yield
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).status_code == 200
    except httpx.HTTPError:
        return False
