"""The routes on which an engine describes itself or its models. Clients read them to learn what a model can do."""

from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from pydantic_core import to_json

from proxy.core.concurrency import in_thread_if
from proxy.core.errors import ErrorCode, ProxyError
from proxy.exchange.context import Reply
from proxy.exchange.service import Service
from proxy.reply import events
from proxy.server import handlers
from proxy.server.endpoint import HttpContext
from proxy.upstreams.client import parsed

_OF_ALL_MODELS = ("/api/tags", "/api/ps")
BY_GET = ("/props", "/model_info", "/get_model_info", "/tokenizer_info", "/api/version", *_OF_ALL_MODELS)
BY_POST = ("/api/show",)
# A Modelfile names the files of its weights. With llama.cpp's marker, a client's text could pose as an image.
_WITHHELD = ("modelfile", "media_marker")
_PATH_KEYS = ("path", "_file", "parent_model")  # A key that holds a path ends in one of these.


async def handle(service: Service, http: HttpContext) -> Reply:
    """Passes the request on, and takes the folders of the engine's machine out of the answer."""
    if http.request.url.path in _OF_ALL_MODELS and not http.router.fallback:
        message = "This route would list models that the configuration does not offer. Ask /v1/models."
        raise ProxyError(ErrorCode.NOT_FOUND, message)
    reply = await handlers.pass_on(service, http)
    return replace(reply, content=await in_thread_if(len(reply.content) > events.LONG, _redacted, reply.content))


def _redacted(content: bytes) -> bytes:
    description = parsed(content)
    return to_json(_without_folders(description)) if isinstance(description, dict) else content


def _without_folders(value: Any, key: str = "") -> Any:
    """Of a path, only the last name stays, which clients show as the model's."""
    if isinstance(value, dict):
        return {name: _without_folders(item, name) for name, item in value.items() if name not in _WITHHELD}
    if isinstance(value, list):
        return [_without_folders(item, key) for item in value]
    if isinstance(value, str) and key.endswith(_PATH_KEYS):
        return PureWindowsPath(value).name  # This class takes both kinds of slash.
    return value
