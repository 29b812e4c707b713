"""The flags that name a model for the commands that have no engine to ask."""

import argparse
from pathlib import Path

from proxy.core.conversation import Json
from proxy.core.errors import ConfigError
from proxy.models.family import find
from proxy.models.profile import Profile


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model-source", metavar="DIR_OR_HUB_ID", help="where the model's files are")
    parser.add_argument("--profile", metavar="NAME", help="the model's family, if not detected")
    add_folder_flag(parser)


def add_folder_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profiles-dir", type=Path, metavar="DIR", help="a folder of your own profiles")


def known(arguments: argparse.Namespace, processor_kwargs: Json) -> Profile:
    chosen, reason = find(arguments.model_source, arguments.profile, processor_kwargs, arguments.profiles_dir)
    if chosen.is_generic:
        raise ConfigError(f"the model's family is unknown ({reason}); set --profile")
    if not chosen.has_geometry:
        raise ConfigError(f"only an engine can tell what an image costs {chosen.title}; run vlm-proxy profiles --learn")
    return chosen
