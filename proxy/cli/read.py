"""Turn PDFs, scans and photos into Markdown through a running proxy, and show which pages to doubt."""

import argparse
import asyncio
import os
import re
import sys
from pathlib import Path

from yarl import URL

from proxy.core.errors import ConfigError
from proxy.settings.sources import variable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILES_OR_FOLDERS --out DIR [--url PROXY] [options]"
    parser.epilog = (
        "Run it again to go on: it reads only the pages that are left or have failed, and the files that have changed. "
        "Exits with 1 if a page failed, 2 after a mistake in the command, and 3 if it had to stop early."
    )
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="FILES_OR_FOLDERS", help="folders are searched to any depth")
    add("--out", type=Path, required=True, metavar="DIR", help="folder for the Markdown, pages.jsonl and review.html")
    add("--url", type=_url, default="http://127.0.0.1:8080", metavar="PROXY", help="the proxy (default: %(default)s)")
    add("--api-key", metavar="KEY", help=f"the proxy's key (default: the first in {variable('api_key')})")
    add("--model", metavar="NAME", help="the model, if the proxy serves several")
    add("--prompt", metavar="TEXT", help="what to ask about each page, if not the model's usual prompt")
    add("--shard", type=_shard, default=(0, 1), metavar="I/N", help="read only share I of N of the files, from 0")
    add("--concurrency", type=_positive, default=16, metavar="N", help="pages to read at once (default: %(default)s)")
    add(
        "--patience",
        type=_positive,
        default=600,
        metavar="N",
        help="seconds to wait for a proxy or an engine that is busy or has gone down (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    from proxy.cli.reading.command import read

    arguments.api_key = (arguments.api_key or os.environ.get(variable("api_key"), "").partition(",")[0]).strip()
    if not arguments.api_key.isprintable():
        raise ConfigError("The key holds a line break or another control character.")
    sys.exit(asyncio.run(read(arguments)))


def _url(text: str) -> str:
    url = URL(text)
    if url.scheme not in ("http", "https") or not url.host or url.query or url.user:
        raise argparse.ArgumentTypeError("expected a URL such as http://localhost:8080")
    return str(url).rstrip("/").removesuffix("/v1")


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch("([0-9]+)/([0-9]+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise argparse.ArgumentTypeError("expected I/N, where I counts from 0: four shards are 0/4 to 3/4")
    return int(match[1]), int(match[2])


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a whole number above 0")
    return int(text)
