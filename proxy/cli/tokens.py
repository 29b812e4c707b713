"""Print what images, given as sizes or files, take from a model's context."""

import argparse
import json
import re
from pathlib import Path

from proxy.cli import family
from proxy.core.conversation import Size
from proxy.core.errors import ProxyError
from proxy.settings.schema import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sizes", nargs="+", type=_size, metavar="WIDTHxHEIGHT|FILE", help="an image's size, or its file"
    )
    family.add_flags(parser)
    parser.add_argument("--processor-kwargs", type=_object, default={}, metavar="JSON", help="as given to the engine")
    parser.add_argument("--images", type=_count, default=1, metavar="N", help="images in the prompt (default: 1)")
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(arguments: argparse.Namespace) -> None:
    chosen = family.known(arguments, arguments.processor_kwargs)
    costs = [(size, chosen.geometry.tokens(size, arguments.images)) for size in arguments.sizes]
    if arguments.json:
        print(json.dumps([{**size._asdict(), "tokens": tokens} for size, tokens in costs]))
        return
    for size, tokens in costs:
        cost = "refused by the model" if tokens is None else f"{tokens:>6} tokens"
        print(f"{size!s:>11}  {cost}")


def _size(text: str) -> Size:
    match = re.fullmatch(r"([1-9]\d{0,8})[xX]([1-9]\d{0,8})", text)
    if match:
        return Size(int(match[1]), int(match[2]))
    from proxy.media import formats, probe

    try:
        data = Path(text).read_bytes()
        kind = formats.sniff(data)
        if kind not in formats.IMAGES:
            raise argparse.ArgumentTypeError(f"{text!r} is not an image")
        return probe.upright_size(data, kind, Settings.model_fields["max_image_megapixels"].default)
    except OSError as error:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a size such as 640x480, nor a file ({error.strerror})"
        ) from None
    except ProxyError as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error.message}") from None


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a whole number from 1")
    return int(text)


def _object(text: str) -> object:
    try:
        return {**json.loads(text)}
    except (ValueError, TypeError):
        raise argparse.ArgumentTypeError("expected a JSON object") from None
