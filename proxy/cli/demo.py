"""Show broken requests failing on a real model and working through the proxy. Needs the `demo` extra."""

import argparse
import importlib.util
import sys

from proxy.core.errors import ConfigError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stay", action="store_true", help="keep the proxy up afterwards, for your own client")
    parser.add_argument("--port", type=int, metavar="N", help="the proxy's port (default: 8080, or else a free one)")


def run(arguments: argparse.Namespace) -> None:
    missing = [name for name in ("torch", "accelerate", "openai") if not importlib.util.find_spec(name)]
    if missing:
        raise ConfigError(f"the demo needs {', '.join(missing)}. In a checkout: pip install '.[demo]'")
    from proxy.cli.demo_runner import show

    sys.exit(0 if show.run(arguments.port, arguments.stay) else 1)
