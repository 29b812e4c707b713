"""Show what a model would get of a chat request, without an engine."""

import argparse
import asyncio
import json
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from proxy.cli import family, options
from proxy.core.conversation import Conversation, Json
from proxy.core.errors import ConfigError, ProxyError
from proxy.core.fixes import Fix
from proxy.settings.schema import ModelSettings, Settings

_NEED_AN_ENGINE = ("observe_only", "engine_timeout", "upstream_api_key")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE (--profile NAME | --model-source DIR_OR_HUB_ID) [options]"
    parser.epilog = "The engine is taken to be the newest vLLM. Exits with 1 if the request would be refused."
    parser.add_argument("file", metavar="FILE", help="the body of a chat request; - reads standard input")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--data", action="store_true", help="keep the images' data in the report")
    options.add(
        parser, [*(name for name in ModelSettings.model_fields if name not in _NEED_AN_ENGINE), "allow_media_host"]
    )


def run(arguments: argparse.Namespace) -> None:
    from proxy.cli import explain_text, terminal
    from proxy.explain import offline

    sources = options.sources(arguments)
    settings = replace(sources, flags={**sources.flags, "upstream": offline.URL}).load()
    try:
        raw = sys.stdin.buffer.read() if arguments.file == "-" else Path(arguments.file).read_bytes()
    except OSError as error:
        raise ConfigError(f"{arguments.file}: {error.strerror}") from None
    terminal.quiet_log()
    try:
        report = asyncio.run(_explained(raw, settings, arguments.data))
    except ProxyError as error:
        raise ConfigError(terminal.plain(error.message).plain) from None
    if arguments.json:
        print(json.dumps(report, indent=2))
    else:
        explain_text.show(report)
    if report["refusal"]:
        sys.exit(1)


async def _explained(raw: bytes, settings: Settings, with_data: bool) -> Json:
    from proxy.explain import dry_run, offline
    from proxy.formats import chat
    from proxy.server import body

    def read() -> Conversation:
        fixes: list[Fix] = []
        return chat.parse(body.parse(raw, settings.max_json_depth, fixes), settings.max_media_parts, fixes)

    model = None
    with suppress(ProxyError):  # the rehearsal reports it
        model = read().fields.get("model")
    async with offline.calling(settings, model) as (service, call):
        own = call.pool.settings
        family.find(own.model_source, own.profile, own.processor_kwargs, own.profiles_dir)
        return await dry_run.explain(service, call, read, with_data)
