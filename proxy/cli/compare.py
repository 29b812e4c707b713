"""Send requests to an engine directly and through the proxy, and show what the proxy changes."""

import argparse
import asyncio
import json
import sys
from contextlib import ExitStack, aclosing
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from proxy.capture.folder import owner_only
from proxy.cli import options, request_files
from proxy.compare.results import MEANINGS, Comparison, Result, as_json, counts
from proxy.core.errors import ConfigError, ProxyError
from proxy.settings.schema import SanitizerSettings, Settings

if TYPE_CHECKING:
    from proxy.compare.page import Preview

_WARNING = (
    "A direct call has none of the proxy's guards: it can crash an old engine, or run until --timeout. "
    "Use an engine that you can restart."
)
_COLOURS = {Result.CURED: "green", Result.CHANGED: "yellow", Result.WORSE: "bold red", Result.FAILED: "red"}
_SHOWN_CHARACTERS, _CHARACTERS_BEFORE = 300, 60


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DIR_OR_FILE... --upstream URL [options]"
    parser.epilog = (
        f"Give it the flags that you give to serve. Both calls are greedy. {_WARNING} "
        "Exits with 1 if a request is worse through the proxy, or if the engine stops."
    )
    parser.add_argument(
        "paths", nargs="+", metavar="DIR_OR_FILE", help="captures, request bodies, or folders of such .json files"
    )
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write the report as one HTML page")
    parser.add_argument("--model", metavar="NAME", help="the model to ask, in place of the one that a request names")
    parser.add_argument(
        "--timeout", type=_seconds, default=300.0, metavar="N", help="seconds that each call may take (default: 300)"
    )
    parser.add_argument(
        "--unguarded",
        action="store_true",
        help="also send directly what is known to crash the engine, and URLs and templates that the proxy refuses",
    )
    request_files.add_route_flag(parser)
    options.add(parser, ["upstream", *(name for name in SanitizerSettings.model_fields if name != "observe_only")])


def run(arguments: argparse.Namespace) -> None:
    from proxy.cli import terminal
    from proxy.compare import page

    settings, names = options.sources(arguments).load(), _names(arguments.paths)
    comparisons: list[Comparison] = []
    previews: dict[str, Preview] = {}
    terminal.quiet_log()
    with ExitStack() as stack:
        if arguments.html:  # It is opened now and written whatever happens, so that no long run is lost.
            file = stack.enter_context(_created(arguments.html))
            stack.callback(lambda: file.write(page.html(comparisons, previews)))
        print(_WARNING, end="\n\n", file=sys.stderr)
        problem = asyncio.run(_compare_all(names, settings, arguments, comparisons, previews))
    totals = counts(comparisons)
    if arguments.json:
        print(json.dumps(as_json(comparisons), indent=2))
    else:
        rows = ([count, terminal.plain(r, _COLOURS.get(r, "")), MEANINGS[r]] for r, count in totals.items())
        terminal.section("Results", terminal.table(rows))
    if not any(each.proxied for each in comparisons):
        raise ConfigError(problem or "no request could be sent; the notes say why")
    if problem or totals[Result.WORSE]:
        sys.exit(f"vlm-proxy: {problem}" if problem else 1)


async def _compare_all(
    names: list[str],
    settings: Settings,
    arguments: argparse.Namespace,
    comparisons: list[Comparison],
    previews: dict[str, "Preview"],
) -> str | None:
    """Adds to `comparisons` and `previews` as it goes. Returns what has gone wrong with the engine, if anything."""
    from proxy.cli.terminal import plain
    from proxy.compare.page import Preview
    from proxy.compare.sending import Comparer
    from proxy.exchange.service import Service
    from proxy.media.fetch import system_resolver

    async with aclosing(Service(settings, system_resolver, lambda _: None)) as service:
        comparer = Comparer(service, arguments.model, arguments.timeout, arguments.unguarded)
        for name in names:
            try:
                stored = request_files.read(name, arguments.route)
                comparison = await comparer.compare(name, stored)
            except ConfigError as error:  # A running proxy may have pruned the file.
                comparison = Comparison(name, notes=[str(error)])
            except ProxyError as error:
                return f"--upstream: {plain(error.message)}"
            if arguments.html and comparison.proxied:
                previews[name] = Preview.of(stored.body)
            comparisons.append(comparison)
            if not arguments.json:
                _show(comparison)
        return "the engine has stopped; restart it" if comparer.has_engine_stopped else None


def _names(paths: list[str]) -> list[str]:
    names: list[str] = []
    for path in map(Path, paths):
        try:
            found = sorted(filter(_is_json_file, path.iterdir()))
        except NotADirectoryError:
            found = [path]
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None
        if not found:
            raise ConfigError(f"{path}: it holds no .json file")
        names += map(str, found)
    return [*dict.fromkeys(names)]


def _is_json_file(path: Path) -> bool:
    return path.suffix.lower() == ".json" and not path.name.startswith(".")


def _created(path: Path) -> TextIO:
    """The page holds users' requests, so it is as private as a capture."""
    if path.suffix.lower() == ".json":
        raise ConfigError(f"--html: {path} would be overwritten; give the name of the page first, such as report.html")
    try:
        return open(path, "w", encoding="utf-8", errors="backslashreplace", opener=owner_only)
    except OSError as error:
        raise ConfigError(f"--html: {path}: {error.strerror}") from None


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) < float("inf"):
        raise argparse.ArgumentTypeError("expected a number of seconds above 0")
    return seconds


def _show(comparison: Comparison) -> None:
    from proxy.cli.terminal import plain, section, table

    outcomes = (comparison.direct, comparison.proxied)
    texts = _excerpts([each.text if each else "" for each in outcomes])
    sides = table(
        [
            [each.headline if each else "not sent" for each in outcomes],
            [
                plain(text) + plain(each.error if each else "", "red")
                for each, text in zip(outcomes, texts, strict=True)
            ],
        ],
        *("direct", "through the proxy"),
    )
    sides.expand = True
    for column in sides.columns:
        column.ratio = 1
    lines = [f"Fixes: {', '.join(comparison.fixes) or 'none'}"] if comparison.proxied else []
    lines += [f"Pages: {comparison.pages}"] if comparison.verdicts else []
    below = table([line] for line in [*lines, *comparison.notes])
    section(f"{comparison.title}: {comparison.result}", *([sides] if comparison.proxied else []), below)


def _excerpts(texts: list[str]) -> list[str]:
    """Long texts are shown from just before their first difference."""
    differences = (index for index, (left, right) in enumerate(zip(*texts, strict=False)) if left != right)
    first = 0 if texts[0] == texts[1] else next(differences, min(map(len, texts)))
    start = first - _CHARACTERS_BEFORE if first > _SHOWN_CHARACTERS - _CHARACTERS_BEFORE else 0
    end = start + _SHOWN_CHARACTERS
    return [("…" if start else "") + text[start:end] + ("…" if text[end:] else "") for text in texts]
