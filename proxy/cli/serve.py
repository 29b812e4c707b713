"""Run the proxy in front of an engine."""

import argparse
import json
import os
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from proxy.cli import options, process
from proxy.observe import logs, traces
from proxy.settings import guards
from proxy.settings.schema import ModelSettings, Settings
from proxy.settings.sources import Sources

if TYPE_CHECKING:
    from starlette.types import ASGIApp

_HANDOVER = "_VLM_PROXY_SOURCES"  # how the flags reach worker processes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --upstream URL [options]"
    parser.epilog = "Each flag is also a variable (--max-images is VLM_PROXY_MAX_IMAGES) and a key of the file."
    options.add(
        parser, dict.fromkeys(["upstream", "host", "port", *ModelSettings.model_fields, *Settings.model_fields])
    )


def run(arguments: argparse.Namespace) -> None:
    import uvicorn

    from proxy.cli import supervisor

    sources = options.sources(arguments)
    settings = sources.load()
    if settings.otlp_endpoint:
        traces.require_extra()
    _allow_more_open_files()
    os.environ[_HANDOVER] = json.dumps([sources.flags, sources.file and str(sources.file)])
    with ExitStack() as stack:
        if settings.workers > 1:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="vlm-proxy-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # Any worker can add up the metrics that all write there.
            os.environ[guards.SHARED_FILE] = str(Path(folder, "guards.json"))
            guards.share(settings)
        config = uvicorn.Config(
            f"{__name__}:worker",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            http="proxy.server.connection:Connection",
            log_config=logs.CONFIGURATION,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,  # longer than clients and load balancers keep an idle connection
            timeout_graceful_shutdown=settings.shutdown_grace,
            timeout_worker_healthcheck=60,  # A worker that is loading a tokenizer is not dead.
        )
        supervisor.run(config)


def _allow_more_open_files() -> None:
    """A stream takes two sockets, and the usual soft limit is 1,024."""
    with suppress(ImportError, ValueError):  # Windows has no such limit, and macOS refuses its own hard one
        import resource

        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def worker() -> "ASGIApp":
    from proxy.app import create_app
    from proxy.media import vips

    process.quiet_libraries()
    vips.configure_process()
    process.freeze_startup_objects()
    flags, file = json.loads(os.environ[_HANDOVER])
    sources = Sources(flags, file and Path(file))
    settings = sources.load()
    guards.require_shared(settings)
    return create_app(settings, sources=sources, request_log=sys.stdout)
