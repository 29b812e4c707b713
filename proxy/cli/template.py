"""Print a Jinja chat template for vLLM's own --chat-template."""

import argparse
import sys

from proxy.cli import family
from proxy.core.errors import ConfigError
from proxy.models import profile, template


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "LMDeploy's --chat-template takes a JSON format instead. There, give this file to the proxy's --chat-template."
    )
    family.add_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    chosen = family.known(arguments, {})
    if not chosen.turns.template:
        others = sorted(name for name, each in profile.profiles(arguments.profiles_dir).items() if each.turns.template)
        raise ConfigError(f"the proxy has no template for this {chosen.name} model; it has for {', '.join(others)}")
    sys.stdout.write(template.shipped(chosen.turns.template, {}).source)
