"""Run by the engines' Python: starts vLLM's front end for one model after another, but imports vLLM only once.

Each line of input is a JSON list: a log file, and the arguments of `vllm launch render`. It ends the server before.
"""

import json
import multiprocessing
import os
import sys
from pathlib import Path

from vllm import ModelRegistry
from vllm.entrypoints.cli.main import main


def serve(log, folder, *arguments):
    output = os.open(log, os.O_WRONLY | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    try:
        for architecture in json.loads(Path(folder, "config.json").read_text())["architectures"]:
            if architecture in ModelRegistry.models:
                # Given the class itself, vLLM does not start a process to inspect it.
                ModelRegistry.register_model(architecture, ModelRegistry.models[architecture].load_model_cls())
        sys.argv = ["vllm", "launch", "render", folder, *arguments]
        main()
    finally:
        print("The front end has ended.", flush=True)


if __name__ == "__main__":
    server = None
    for line in sys.stdin:
        if server:
            server.kill()
            server.join()
        server = multiprocessing.get_context("fork").Process(target=serve, args=json.loads(line))
        server.start()
    if server:
        server.kill()
