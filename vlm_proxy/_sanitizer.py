"""The proxy's sanitizer, for callers with or without an event loop."""

import asyncio
import json
import os
import threading
import weakref
from concurrent.futures import Future
from typing import Any, Self

from proxy.core.conversation import Route
from proxy.core.errors import ConfigError, ErrorCode, ProxyError
from proxy.core.fixes import Fix
from proxy.core.request_options import FIELD
from proxy.formats import FORMATS, json_body
from proxy.media.services import MediaServices
from proxy.sanitize import offline, sanitizer
from proxy.sanitize.split import Split
from proxy.settings import sources
from proxy.settings.schema import NEED_AN_ENGINE, SanitizerSettings
from vlm_proxy._result import Result, SanitizeError, result_of

_ONLY_FOR_THE_SERVER = (*NEED_AN_ENGINE, "assemble_replies", "split", "max_split_pages")


class Sanitizer:
    """Sanitizes chat requests for one model. Make one and keep it: it reads the model's files, and caches images.

    The keywords are the proxy's settings, by their names in the configuration file. `model_source` or `profile` is
    required. A wrong setting raises a `ValueError`. Any thread and any event loop may use the same instance.
    """

    def __init__(self, **settings: Any) -> None:
        for name in _ONLY_FOR_THE_SERVER:
            if name in settings:
                raise ValueError(f"{name} is a setting of the server only.")
        if isinstance(settings.get("model_source"), os.PathLike):
            settings["model_source"] = os.fspath(settings["model_source"])
        checked = SanitizerSettings(**settings, split="off")  # A result is one call, whatever the profile says.
        self._media = MediaServices(checked.cache_mib, checked.max_inflight_megapixels)

        # Connections and shared work belong to one event loop, so the sanitizer has its own, whatever its callers have.
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=_serve, args=(self._loop, self._media), name="vlm-proxy", daemon=True).start()
        self._stop = weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop)
        try:
            sources.check(checked)
            self._core = asyncio.run_coroutine_threadsafe(offline.sanitizer_for(checked), self._loop).result()
        except ConfigError as error:
            self.close()
            raise ValueError(_with_keywords(str(error))) from None

    def sanitize(self, request: dict[str, Any]) -> Result:
        """Takes the body of a chat request, and leaves it unchanged. Raises a `SanitizeError` if it is refused."""
        return self._submit(request).result()

    async def asanitize(self, request: dict[str, Any]) -> Result:
        """The same as `sanitize`, without blocking the caller's event loop."""
        return await asyncio.wrap_future(self._submit(request))

    def close(self) -> None:
        """Ends its threads and connections once the open requests are done. Dropping the instance does so too."""
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _submit(self, request: dict[str, Any]) -> Future[Result]:
        if not self._stop.alive:
            raise RuntimeError("The sanitizer is closed.")
        return asyncio.run_coroutine_threadsafe(_sanitized(self._core, self._media, request), self._loop)


def _with_keywords(message: str) -> str:
    """The proxy's messages name its flags."""
    for name in sorted(SanitizerSettings.model_fields, key=len, reverse=True):
        message = message.replace(sources.flag(name), name)
    return message


def _serve(loop: asyncio.AbstractEventLoop, media: MediaServices) -> None:
    loop.run_forever()
    while open_requests := asyncio.all_tasks(loop):
        loop.run_until_complete(asyncio.wait(open_requests))
    loop.run_until_complete(media.aclose())
    loop.close()


async def _sanitized(core: sanitizer.Sanitizer, media: MediaServices, request: dict[str, Any]) -> Result:
    try:
        raw = json.dumps(request).encode()
    except (TypeError, ValueError, RecursionError) as error:
        message = f"The request is not plain JSON: {error}. Give each image as a URL or a data URL."
        raise SanitizeError(ErrorCode.INVALID_JSON.value, message) from None
    settings, fixes = core.settings, list[Fix]()
    try:
        body = json_body.parse(raw, settings.max_json_depth, fixes)
        conversation = FORMATS[Route.CHAT].read(body, settings, fixes)
        call = await core.sanitize(conversation, media.for_request(settings), core.limits_for_one_try)
    except ProxyError as error:
        raise SanitizeError(error.code.value, error.message, error.param) from None
    if isinstance(call, Split):
        message = (
            f'Only the server makes one call per page. Sanitize each page on its own, with "{FIELD}": {{"pages": N}}.'
        )
        raise SanitizeError(ErrorCode.UNSUPPORTED_FIELD.value, message, f"{FIELD}.split")
    return result_of(call)
