"""Examine a running engine, and name the flags that would mend it."""

import argparse
import asyncio
import sys

from proxy.cli import options

_SETTINGS = (
    *("upstream", "upstream_api_key", "engine", "engine_release", "model_source", "profile", "profiles_dir"),
    *("context_length", "max_images", "max_image_tokens", "processor_kwargs", "chat_template", "stop"),
    *("engine_timeout", "probe"),
)
_COLOURS = {"ok": "green", "note": "yellow", "problem": "bold red"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --upstream URL [options]"
    parser.epilog = "Give it the flags that you give to serve. Exits with 1 if it finds a problem."
    options.add(parser, _SETTINGS)


def run(arguments: argparse.Namespace) -> None:
    from proxy.cli.diagnostics.checks import check_all
    from proxy.cli.diagnostics.finding import Severity
    from proxy.cli.terminal import plain, quiet_log, section, table

    settings = options.sources(arguments).load()
    quiet_log()
    reports = asyncio.run(check_all(settings))
    for each in reports:
        if each.facts:
            section(f"Detected at {each.url}", table([f.name, f.value, plain(f.origin, "dim")] for f in each.facts))
        rows = ([plain(f.severity, _COLOURS[f.severity]), f.subject, f.text] for f in each.findings)
        section("Checks" if each.facts else f"Checks of {each.url}", table(rows))
        remedies = [f"  {f.subject}: {remedy}" for f in each.findings for remedy in f.remedies]
        if remedies:
            section("To mend", plain("\n".join(remedies)))
    if any(finding.severity is Severity.PROBLEM for each in reports for finding in each.findings):
        sys.exit(1)
