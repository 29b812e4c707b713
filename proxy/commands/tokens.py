"""Print what images of given sizes take from a model's context."""

import argparse
import json
import re
from pathlib import Path

from proxy.conversation import Size
from proxy.errors import ConfigError
from proxy.models import files, profile


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sizes", nargs="+", type=_size, metavar="WIDTHxHEIGHT")
    parser.add_argument("--model-source", metavar="DIR_OR_HUB_ID", help="where the model's files are")
    parser.add_argument("--profile", metavar="NAME", help="the model's family, if not detected")
    parser.add_argument("--profiles-dir", type=Path, metavar="DIR", help="a folder of your own profiles")
    parser.add_argument("--processor-kwargs", type=_object, default={}, metavar="JSON", help="as given to the engine")
    parser.add_argument("--images", type=_count, default=1, metavar="N", help="images in the prompt (default: 1)")
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(arguments: argparse.Namespace) -> None:
    source = arguments.model_source
    if not (source or arguments.profile):
        raise ConfigError("give --model-source or --profile")
    found = files.read(source) if source else files.ModelFiles()
    if found.problems:
        raise ConfigError(f"--model-source: {'; '.join(found.problems)}")
    chosen, reason = profile.choose(
        found, [source or ""], arguments.profile, arguments.processor_kwargs, arguments.profiles_dir
    )
    if chosen.is_generic:
        raise ConfigError(f"the model's family is unknown ({reason}); set --profile")
    costs = [(size, chosen.geometry.tokens(size, arguments.images)) for size in arguments.sizes]
    if arguments.json:
        print(json.dumps([{**size._asdict(), "tokens": tokens} for size, tokens in costs]))
        return
    for size, tokens in costs:
        print(f"{size!s:>11}  {'refused by the model' if tokens is None else f'{tokens:>6} tokens'}")


def _size(text: str) -> Size:
    if not (match := re.fullmatch(r"([1-9]\d{0,8})[xX]([1-9]\d{0,8})", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 640x480")
    return Size(int(match[1]), int(match[2]))


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a whole number from 1")
    return int(text)


def _object(text: str) -> object:
    try:
        return {**json.loads(text)}
    except (ValueError, TypeError):
        raise argparse.ArgumentTypeError("expected a JSON object") from None
