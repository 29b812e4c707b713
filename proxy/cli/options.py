"""Settings as command-line flags."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from proxy.engines import DIALECTS
from proxy.settings.schema import FILE_ONLY, Settings
from proxy.settings.sources import Sources, flag, variable

_METAVARS = {
    **dict.fromkeys(("upstream", "otlp_endpoint", "allow_origin"), "URL"),
    **dict.fromkeys(("processor_kwargs", "defaults"), "JSON"),
    **dict.fromkeys(("api_key", "upstream_api_key"), "KEY"),
    **dict.fromkeys(("host", "allow_media_host"), "HOST"),
    "engine": "|".join(DIALECTS),
    "engine_release": "X.Y.Z",
    "model_source": "DIR_OR_HUB_ID",
    "profile": "NAME",
    **dict.fromkeys(("profiles_dir", "allow_media_path", "capture"), "DIR"),
    "chat_template": "FILE",
    "stop": "TEXT",
    "disable": "STAGE",
    "allow_route": "PATH",
}


def add(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    for name in names:
        if name in FILE_ONLY:
            continue
        field = Settings.model_fields[name]
        options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": field.description}
        if field.annotation is bool:
            options["action"] = "store_true"
        else:
            options |= {"action": "append" if field.default == [] else "store", "metavar": _metavar(name)}
            if field.default:
                options["help"] += f" (default: {field.default})"
        parser.add_argument(flag(name), **options)
    default = os.environ.get(variable("config")) or None
    parser.add_argument("--config", type=Path, default=default, metavar="FILE", help="YAML settings")


def _metavar(name: str) -> str:
    """A setting that takes one of a few words shows them."""
    annotation = Settings.model_fields[name].annotation
    literals = [each for each in (annotation, *get_args(annotation)) if get_origin(each) is Literal]
    return _METAVARS.get(name) or "|".join(word for each in literals for word in get_args(each)) or "N"


def sources(arguments: argparse.Namespace) -> Sources:
    flags = {name: value for name, value in vars(arguments).items() if name in Settings.model_fields}
    return Sources(flags, arguments.config and arguments.config.absolute())
