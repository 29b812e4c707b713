"""Run the proxy in front of an engine."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from proxy import settings
from proxy.errors import ConfigError
from proxy.models import files, profile, template
from proxy.settings import Settings

if TYPE_CHECKING:
    from fastapi import FastAPI

_HANDOVER = "_VLM_PROXY_SETTINGS"  # how the resolved settings reach worker processes
_METAVARS = {
    "upstream": "URL",
    "engine": "vllm|lmdeploy|openai",
    "engine_release": "X.Y.Z",
    "model_source": "DIR_OR_HUB_ID",
    "profile": "NAME",
    "processor_kwargs": "JSON",
    "oversize": "resize|reject",
    "chat_template": "FILE",
    "api_key": "KEY",
    "upstream_api_key": "KEY",
    "host": "HOST",
    "allow_media_host": "HOST",
}
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)-7s %(message)s", "datefmt": "%H:%M:%S"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "loggers": {name: {"handlers": ["stderr"], "level": "INFO", "propagate": False} for name in ("proxy", "uvicorn")},
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --upstream URL [options]"
    parser.epilog = "Each flag is also a variable (--max-images is VLM_PROXY_MAX_IMAGES) and a key of the file."
    for name, field in Settings.model_fields.items():
        options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": field.description}
        if field.annotation is bool:
            options["action"] = "store_true"
        else:
            options |= {"action": "append" if field.default == [] else "store", "metavar": _METAVARS.get(name, "N")}
            if field.default and not field.is_required():
                options["help"] += f" (default: {field.default})"
        parser.add_argument(settings.flag(name), **options)
    parser.add_argument(
        "--config", type=Path, default=os.environ.get("VLM_PROXY_CONFIG") or None, metavar="FILE", help="YAML settings"
    )


def run(arguments: argparse.Namespace) -> None:
    import uvicorn

    flags = {name: value for name, value in vars(arguments).items() if name in Settings.model_fields}
    chosen = settings.load(flags, arguments.config)
    _check(chosen)
    os.environ[_HANDOVER] = chosen.model_dump_json()
    uvicorn.run(
        f"{__name__}:worker",
        factory=True,
        host=chosen.host,
        port=chosen.port,
        workers=chosen.workers,
        log_config=_LOGGING,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than clients and load balancers keep an idle connection
    )


def worker() -> "FastAPI":
    from proxy.app import create_app

    return create_app(Settings.model_validate_json(os.environ[_HANDOVER]))


def _check(chosen: Settings) -> None:
    """Fail now on what would otherwise fail only once the engine is up."""
    if chosen.model_source and not files.is_source(chosen.model_source):
        raise ConfigError(f"--model-source: {chosen.model_source} is neither a folder nor a hub id")
    if chosen.profile:
        profile.named(chosen.profile).adapted(files.ModelFiles(), [], chosen.processor_kwargs)
    if chosen.chat_template:
        template.from_operator(chosen.chat_template, {"bos_token": "", "eos_token": ""})
