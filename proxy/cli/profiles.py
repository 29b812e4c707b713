"""List the model families, or learn one from a running engine."""

import argparse
import asyncio
import json

from proxy.cli import family, options
from proxy.core.conversation import Size
from proxy.core.errors import ConfigError
from proxy.models import profile
from proxy.settings.sources import flag

_SAMPLE = Size(1920, 1080)
_FOR_LEARNING = (
    *("upstream", "upstream_api_key", "engine", "engine_release"),
    *("model_source", "profile", "processor_kwargs", "context_length", "chat_template", "probe"),
)


def _sample_cost(family_profile: profile.Profile) -> str:
    if not family_profile.has_geometry:
        return ""
    tokens = family_profile.geometry.tokens(_SAMPLE)
    return str(tokens) if family_profile.verified else f"{tokens} (unverified)"


def configure(parser: argparse.ArgumentParser) -> None:
    family.add_folder_flag(parser)
    parser.add_argument("--json", action="store_true", help="print a JSON list")
    parser.add_argument("--learn", action="store_true", help="probe --upstream, and print a profile file for its model")
    parser.add_argument("--model", metavar="NAME", default=argparse.SUPPRESS, help="which model, if not the first")
    options.add(parser, _FOR_LEARNING)


def _learn(arguments: argparse.Namespace) -> None:
    from proxy.cli.learning import learned_profile

    if arguments.json:
        raise ConfigError("--learn prints a profile file, which is YAML, so leave out --json")
    if arguments.profiles_dir is None:
        del arguments.profiles_dir  # As a flag, it would override the variable and the file.
    settings = options.sources(arguments).load()
    print(asyncio.run(learned_profile(settings, vars(arguments).get("model"))), end="")


def run(arguments: argparse.Namespace) -> None:
    from proxy.cli import terminal

    if arguments.learn:
        _learn(arguments)
        return
    if stray := [name for name in (*_FOR_LEARNING, "model") if name in arguments]:
        raise ConfigError(f"{flag(stray[0])} is read only with --learn")
    known = sorted(profile.profiles(arguments.profiles_dir).values(), key=lambda each: (each.is_generic, each.name))
    if arguments.json:
        print(json.dumps([{"name": each.name, "title": each.title, "verified": each.verified} for each in known]))
        return
    rows = [[each.name, each.title, _sample_cost(each)] for each in known]
    terminal.section("Profiles", terminal.table(rows, "--profile", "models", f"tokens for {_SAMPLE}"))
