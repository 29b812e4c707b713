"""Show what a model would get of a request or a capture, without an engine."""

import argparse
import asyncio
import json
import sys
from contextlib import aclosing, suppress
from dataclasses import replace

from proxy.capture.files import StoredRequest
from proxy.cli import options, request_files
from proxy.core.conversation import Batch, Conversation, Json
from proxy.core.errors import ConfigError, ProxyError
from proxy.core.fixes import Fix
from proxy.core.json_values import dig
from proxy.settings.schema import NEED_AN_ENGINE, ModelSettings, Settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (FILE | --id ID --capture DIR) (--profile NAME | --model-source DIR_OR_HUB_ID) [options]"
    parser.epilog = "The engine is taken to be the newest vLLM. Exits with 1 if the request would be refused."
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("file", nargs="?", metavar="FILE", help="a request's body, or a capture; - reads standard input")
    which.add_argument("--id", help="the x-request-id of a request in the folder of --capture")
    request_files.add_route_flag(parser)
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    parser.add_argument("--data", action="store_true", help="keep the images' data in the report")
    per_model = [name for name in ModelSettings.model_fields if name not in NEED_AN_ENGINE]
    options.add(parser, [*per_model, "allow_media_host", "allow_media_path", "capture"])


def run(arguments: argparse.Namespace) -> None:
    from proxy.cli import explain_text, terminal

    settings = options.sources(arguments).load(needs_engine=False)
    name = request_files.with_id(arguments.id, settings) if arguments.file is None else arguments.file
    stored = request_files.read(name, arguments.route)
    terminal.quiet_log()
    try:
        report = asyncio.run(_explained(stored, settings, arguments.data))
    except ProxyError as error:
        raise ConfigError(terminal.plain(error.message).plain) from None
    if stored.capture:
        report["capture"] = stored.capture.shown(stored.body)
    if arguments.json:
        print(json.dumps(report, indent=2))
    else:
        explain_text.show(report)
    if report["refusal"]:
        sys.exit(1)


async def _explained(stored: StoredRequest, settings: Settings, with_data: bool) -> Json:
    from proxy.explain.dry_run import explain
    from proxy.formats import FORMATS, json_body
    from proxy.media.services import MediaServices
    from proxy.sanitize import offline

    def read() -> Conversation | Batch:
        fixes: list[Fix] = []
        body = json_body.parse(stored.body, settings.max_json_depth, fixes)
        request = FORMATS[stored.route].read(body, settings, fixes)
        if entry and entry.engine_model and isinstance(request, Conversation):
            return replace(request, fields={**request.fields, "model": entry.engine_model})
        return request

    name = None
    with suppress(ProxyError):  # The report will show it.
        name = dig(json_body.parse(stored.body, settings.max_json_depth, []), "model")
    entry = settings.entry_for(name)
    model_settings = settings.for_model(entry) if entry else settings
    sanitizer = await offline.sanitizer_for(model_settings, name if isinstance(name, str) else "model")
    async with aclosing(MediaServices(model_settings.cache_mib, model_settings.max_inflight_megapixels)) as services:
        media = services.for_request(model_settings)
        request = asyncio.to_thread(read)
        return await explain(lambda each, without: sanitizer.dry_run(each, media, without), request, with_data)
