"""Settings as command-line flags."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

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
    "probe": "auto|tokenize|off",
    "oversize": "resize|reject",
    "split": "pages|off",
    "illegible": "report|reject",
    "chat_template": "FILE",
    "coordinates": "pixels|relative|off",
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
            options |= {"action": "append" if field.default == [] else "store", "metavar": _METAVARS.get(name, "N")}
            if field.default:
                options["help"] += f" (default: {field.default})"
        parser.add_argument(flag(name), **options)
    default = os.environ.get(variable("config")) or None
    parser.add_argument("--config", type=Path, default=default, metavar="FILE", help="YAML settings")


def sources(arguments: argparse.Namespace) -> Sources:
    flags = {name: value for name, value in vars(arguments).items() if name in Settings.model_fields}
    return Sources(flags, arguments.config and arguments.config.absolute())
