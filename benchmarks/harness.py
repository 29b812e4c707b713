"""Starts the proxy and the mock engine, and stops all that was started."""

import json
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from benchmarks.script import MODEL
from benchmarks.server import ROOT, Server, free_port

ONE_MEGAPIXEL = ("--max-image-tokens", 1280)  # each token is 28x28 pixels
_FEW_FILES = ("sh", "-c", 'ulimit -Sn 128 && exec "$@"', "sh")  # The proxy must not depend on our own raised limit.


@dataclass(frozen=True)
class Harness:
    """Starts servers for one part of the benchmark. They are killed when `stack` closes."""

    folder: Path  # for logs and configuration files
    model: Path
    stack: ExitStack

    async def start(self, name: str, command: Sequence[object], port: int, ready: str, **environment: str) -> Server:
        server = Server(command, port, self.folder / f"{name}-{port}.log", environment)
        self.stack.callback(server.kill)
        await server.ready(ready)
        return server

    async def engine(self, port: int | None = None) -> Server:
        port = port or free_port()
        return await self.start(
            "engine", [sys.executable, "-m", "benchmarks.engine", port, self.model], port, "/health"
        )

    async def real_engine(self, model: str, *flags: object) -> Server:
        """Starts vLLM on this machine's CPU, with a model's real weights."""
        port = free_port()
        command = [ROOT / "tests" / "real" / "bed" / "run", "vllm", model, port, "--served-model-name", MODEL, *flags]
        return await self.start("vllm", command, port, "/health")

    def config(self, **settings: object) -> Path:
        path = self.folder / f"config-{free_port()}.yaml"
        path.write_text(json.dumps(settings))
        return path

    async def proxy(self, engine: Server, *flags: object, **environment: str) -> Server:
        """Starts the proxy with every stage on, and with its request log going to a file."""
        port = free_port()
        command = [sys.executable, "-m", "proxy", "serve", "--upstream", engine.url, "--port", port, *flags]
        return await self.start(
            "vlm-proxy", [*_FEW_FILES, *command], port, "/readyz", TMPDIR=str(self.folder), **environment
        )
