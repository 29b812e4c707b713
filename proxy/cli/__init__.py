"""The `vlm-proxy` command line.

Each command is a module with `configure(parser)` and `run(arguments)`, and its docstring is its help text. `options`
makes flags of the settings, and `terminal` prints tables. The checks of `doctor` are in `diagnostics`, the parts of
`read` in `reading`, and those of `demo` in `demo_runner`.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from proxy.cli import compare, demo, doctor, explain, process, profiles, read, serve, template, tokens
from proxy.core.errors import ConfigError

COMMANDS = {
    "serve": serve,
    "read": read,
    "doctor": doctor,
    "explain": explain,
    "compare": compare,
    "tokens": tokens,
    "profiles": profiles,
    "template": template,
    "demo": demo,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="vlm-proxy",
        description="Makes vision-language models behave on vLLM, LMDeploy, SGLang, llama.cpp and Ollama.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"vlm-proxy {version('vlm-proxy')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False))
    try:
        _run(parser, argv)
    except ConfigError as error:
        parser.exit(2, f"vlm-proxy: {error}\n")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # The reader, such as `head`, has had enough. Python would fail again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def _run(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> None:
    try:
        arguments = parser.parse_args(argv)
        process.quiet_libraries()
        COMMANDS[arguments.command].run(arguments)
    finally:
        if sys.stdout:  # Short output is still in the buffer. At exit, a closed pipe could no longer be caught.
            sys.stdout.flush()
