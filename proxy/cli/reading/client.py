"""Asks the proxy which prompt its model takes, and has it read pages."""

import asyncio
import io
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import aiohttp
import pybase64
from PIL import Image
from pydantic_core import from_json, to_json

from proxy.cli.reading.document import Upload
from proxy.cli.reading.page import Page
from proxy.core.conversation import Json, Route
from proxy.core.errors import ConfigError, ErrorCode
from proxy.core.fixes import FixCode
from proxy.core.json_values import dig
from proxy.core.request_options import FIELD
from proxy.reply import events

T = TypeVar("T")
PLAIN_PROMPT = "Transcribe all the text on this page as Markdown, in reading order. Write nothing else."
_FROM_ENTRY = ("verdict", "reasons", "error", "turned", "attempts", "fixes")
_LONGEST_PAUSE = 15  # seconds


class Unavailable(Exception):
    """The proxy or its engine is down or busy, so the same request may succeed later."""


class Refused(Exception):
    """The request has failed for a reason of its own."""

    def __init__(self, error: Json) -> None:
        super().__init__(error["message"])
        self.error = error


@dataclass(frozen=True)
class Task:
    """What is asked about every page."""

    fields: Json  # These go into each request.
    model: str  # This is the engine's name for the model, which is the same under every alias.
    prompt: str
    format: str


class Client:
    """Sends requests to the proxy. While that is unavailable it waits, for up to `patience` seconds."""

    def __init__(self, session: aiohttp.ClientSession, url: str, patience: float, note: Callable[[str], None]) -> None:
        self._session, self._url, self._patience, self._note = session, url, patience, note
        self._is_waiting = False

    async def task(self, model: str | None, prompt: str | None) -> Task:
        try:
            with suppress(Unavailable):  # An engine that is still loading is waited for, but a mistyped URL is not.
                await self._json("/v1/models", must_connect=True)
            model = model or _only_model(await self._patiently(partial(self._json, "/v1/models")))
            report = await self._patiently(partial(self._explain, model))
        except Refused as refusal:
            raise ConfigError(f"{self._url} does not answer as vlm-proxy does: {refusal}") from None
        if not report["model"]:
            raise ConfigError(f"The proxy takes no page for this model: {report['refusal']['message']}")
        known: dict[str, str] = report["model"].get("page_prompts", {})
        if prompt is None:  # An answer with boxes cannot be made into Markdown, so such a prompt is the last choice.
            prompt = min(known, key=lambda each: known[each] == "boxes", default=PLAIN_PROMPT)
        page_format = known.get(prompt, "doctags" if "doctags" in known.values() else "text")
        has_default = any((f["code"], f["param"]) == (FixCode.DEFAULT_APPLIED, "temperature") for f in report["fixes"])
        fields = {"model": model} | ({} if has_default else {"temperature": 0})  # A model that samples misreads more.
        return Task(fields, dig(report, "request", "model") or model, prompt, page_format)

    async def read(self, task: Task, page: Page, upload: Upload) -> Page:
        """Returns the page with its text and its verdict."""
        options = {"check": True, "split": "pages", "pages": upload.page}
        # A stream is never silent for long, so no gateway on the way gives up on a slow page.
        body = to_json({**task.fields, "messages": _messages(task.prompt, upload), "stream": True, FIELD: options})
        try:
            return await self._patiently(partial(self._answer, page, body))
        except Refused as refusal:
            return replace(page, error=refusal.error)
        except Unavailable as error:
            await self._explain(task.fields["model"])  # Unless this raises too, it is only this page that fails.
            return replace(page, error={"code": ErrorCode.ENGINE_UNAVAILABLE, "message": str(error)})

    async def _answer(self, page: Page, body: bytes) -> Page:
        text, entry, is_finished = "", None, False
        async with self._request(Route.CHAT, body) as response:
            async for chunk in events.parsed(response.content.iter_any()):
                if "error" in chunk:
                    raise _failure(chunk["error"])
                text += "".join(choice["delta"].get("content") or "" for choice in chunk["choices"])
                entry = dig(chunk, FIELD, "page") or entry
                is_finished |= any(choice.get("finish_reason") for choice in chunk["choices"])
        if not is_finished:
            raise Unavailable("The answer broke off.")
        if not entry:
            raise ConfigError("The proxy gives no verdicts for this model. Does it run with --observe-only?")
        return replace(page, text=text, **{key: entry[key] for key in _FROM_ENTRY if key in entry})

    async def _explain(self, model: str) -> Any:
        """A dry run shows the model's profile, and costs the engine nothing."""
        Image.new("RGB", (256, 256), "white").save(file := io.BytesIO(), "PNG")
        messages = _messages("Hello.", Upload("image/png", file.getvalue()))
        return await self._json("/proxy/explain", to_json({"model": model, "messages": messages}))

    async def _json(self, path: str, body: bytes | None = None, must_connect: bool = False) -> Any:
        async with self._request(path, body, must_connect) as response:
            try:
                return from_json(await response.read())
            except ValueError:
                raise Refused({"message": f"{path} gave no JSON."}) from None

    @asynccontextmanager
    async def _request(
        self, path: str, body: bytes | None, must_connect: bool = False
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        method, data = ("POST", io.BytesIO(body)) if body else ("GET", None)
        try:
            async with self._session.request(method, self._url + path, data=data, allow_redirects=False) as response:
                if response.status != 200:
                    error = None
                    with suppress(ValueError):
                        error = dig(from_json(await response.read()), "error")
                    raise _failure(error, response.status)
                yield response
        except ValueError:
            raise Unavailable("The answer broke off, or is not JSON.") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            if must_connect:
                raise ConfigError(f"No proxy answers at {self._url}. Start `vlm-proxy serve`, or give --url.") from None
            raise Unavailable(f"The connection to the proxy failed: {str(error) or 'it timed out'}.") from None

    async def _patiently(self, request: Callable[[], Awaitable[T]]) -> T:
        deadline, pause = None, 0.25
        while True:
            try:
                result = await request()
            except Unavailable as error:
                deadline = deadline or time.monotonic() + self._patience
                if time.monotonic() > deadline:
                    raise
                if not self._is_waiting:
                    self._note(f"{error} Trying again for up to {self._patience:g} s.")
                self._is_waiting, pause = True, min(2 * pause, _LONGEST_PAUSE)
                await asyncio.sleep(pause * random.uniform(0.5, 1))
            else:
                self._is_waiting &= deadline is None
                return result


def _messages(prompt: str, upload: Upload) -> list[Json]:
    url = f"data:{upload.mime};base64,{pybase64.b64encode_as_string(upload.data)}"
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": prompt}]
    return [{"role": "user", "content": parts if prompt else parts[:1]}]  # Some models take the page alone.


def _only_model(listing: Any) -> str:
    cards = dig(listing, "data") or []
    if len({card.get("root") or card["id"] for card in cards}) != 1:
        raise ConfigError(f"Choose a --model. The proxy has: {', '.join(card['id'] for card in cards) or 'none'}.")
    return str(cards[0]["id"])


def _failure(error: Any, status: int | None = None) -> Exception:
    """An error in a stream has no status, and one from a gateway has no code."""
    code, message = dig(error, "code"), dig(error, "message") or f"The status was {status}."
    if status in (401, 403):
        return ConfigError("The proxy wants a valid key. Give --api-key, or set VLM_PROXY_API_KEY.")
    if code == ErrorCode.MODEL_NOT_FOUND:
        return ConfigError(f"--model: {message}")
    is_busy = status in (429, 503) or dig(error, "type") == "rate_limit_error"
    if is_busy or code in (ErrorCode.OVERLOADED, ErrorCode.ENGINE_UNAVAILABLE) or (status in (502, 504) and not code):
        return Unavailable(message)
    return Refused({"code": code or f"http_{status}", "message": message.removeprefix(f"{dig(error, 'param')}: ")})
