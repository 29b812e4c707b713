"""List the model families."""

import argparse
import json

from proxy.cli import family
from proxy.core.conversation import Size
from proxy.models import profile

_SAMPLE = Size(1920, 1080)


def _sample_cost(family_profile: profile.Profile) -> str:
    if family_profile.is_generic:
        return ""
    tokens = family_profile.geometry.tokens(_SAMPLE)
    return str(tokens) if family_profile.verified else f"{tokens} (unverified)"


def configure(parser: argparse.ArgumentParser) -> None:
    family.add_folder_flag(parser)
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(arguments: argparse.Namespace) -> None:
    from proxy.cli import terminal

    known = sorted(profile.profiles(arguments.profiles_dir).values(), key=lambda each: (each.is_generic, each.name))
    if arguments.json:
        print(json.dumps([{"name": each.name, "title": each.title, "verified": each.verified} for each in known]))
        return
    rows = [[each.name, each.title, _sample_cost(each)] for each in known]
    terminal.section("Profiles", terminal.table(rows, "--profile", "models", f"tokens for {_SAMPLE}"))
