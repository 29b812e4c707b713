"""Captured requests come from clients, and a direct call has none of the proxy's guards."""

import re

from proxy.core.conversation import Json
from proxy.core.errors import ErrorCode
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig
from proxy.discovery.model_info import ModelInfo
from proxy.observe.record import Record
from proxy.settings.schema import Settings

# This finds a JSON string that begins as a URL does, under any key, since engines take media under many.
_URL = re.compile(rb'(?<!\\)"\s*(?:https?|file):', re.IGNORECASE)
_NOT_FETCHED = {FixCode.MEDIA_UNREADABLE, FixCode.IMAGE_EVICTED, FixCode.AUDIO_EVICTED}


def hazard_of(request: Json, body: bytes, record: Record, model: ModelInfo, settings: Settings) -> str | None:
    """Returns why the request should not be sent directly. `record` is that of its call through the proxy."""
    if FixCode.ENGINE_BUG_AVOIDED in record.fixes or (model.bugs and record.error):
        return "this release of the engine is known to crash on such requests"
    if record.error is ErrorCode.IMAGE_TOO_LARGE:
        return "its image could exhaust the engine's memory"
    if (record.error or record.fixes & _NOT_FETCHED) and _URL.search(body):
        return "the engine would fetch a URL that the proxy has not accepted"
    template = request.get("chat_template") or dig(request, "chat_template_kwargs", "chat_template")
    if template and not settings.allow_client_template:
        return "the engine would run its chat_template"
    return None
