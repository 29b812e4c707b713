"""Stands before a real engine, and has it answer each question only once: recorder PORT ENGINE_URL FOLDER

A page takes minutes on a CPU. The proxy and a plain client often send the very same pixels, and then they also get the
same answer here, whereas the engine's would vary a little with the batch.
"""

import asyncio
import hashlib
import io
import json
import sys
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

import aiohttp
import pybase64
from aiohttp import web
from PIL import Image

from benchmarks.client import ROUTE, Json, require

_SAMPLING = ("temperature", "max_tokens", "skip_special_tokens", "repetition_penalty", "seed")
_LEAVING_SECONDS = 10  # A client that cut an answer short gets this long to leave at the same place again.


class Recorder:
    """Keeps the chunks of each answer in a file that is named for its question."""

    def __init__(self, engine: str, folder: Path) -> None:
        self._engine, self._folder = engine, folder
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def pass_on(self, request: web.Request) -> web.Response:
        url, body, headers = self._engine + request.path_qs, await request.read(), {"content-type": "application/json"}
        async with aiohttp.request(request.method, url, data=body or None, headers=headers) as response:
            return web.Response(body=await response.read(), status=response.status, content_type=response.content_type)

    async def answer(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        name = _name(body)
        async with self._locks[name], aclosing(self._chunks(body, self._folder / f"{name}.json")) as chunks:
            if not body.get("stream"):
                return web.json_response(_whole([chunk async for chunk in chunks]))
            response = web.StreamResponse(headers={"content-type": "text/event-stream"})
            await response.prepare(request)
            async for chunk in chunks:
                await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
            await response.write(b"data: [DONE]\n\n")
            return response

    async def _chunks(self, body: Json, file: Path) -> AsyncGenerator[Json, None]:
        known: list[Json] = json.loads(file.read_text()) if file.exists() else []  # noqa: ASYNC240
        for chunk in known:
            yield chunk
        if known and not known[-1]["choices"]:  # The usage comes last.
            return
        await asyncio.sleep(_LEAVING_SECONDS if known else 0)
        streamed, chunks = body | {"stream": True, "stream_options": {"include_usage": True}}, []
        to_skip = len(_text(known))
        try:
            async with aiohttp.request(
                "POST", self._engine + ROUTE, json=streamed, raise_for_status=True, timeout=aiohttp.ClientTimeout()
            ) as response:
                async for line in response.content:
                    if line.startswith(b"data: {"):
                        require(b'"choices"' in line, f"The engine failed: {line!r}")
                        chunks.append(json.loads(line[6:]))
                        to_skip -= len(_text(chunks[-1:]))
                        if to_skip < 0 or not known:
                            yield chunks[-1]
        finally:
            if len(chunks) > len(known):
                file.write_text(json.dumps(chunks))  # noqa: ASYNC240


def _name(body: Json) -> str:
    digest = hashlib.sha256(repr([body.get(field) for field in _SAMPLING]).encode())
    for message in body["messages"]:
        content = message["content"]
        parts: list[Json] = [{"text": content}] if isinstance(content, str) else content
        for part in parts:
            if "image_url" in part:
                image = Image.open(io.BytesIO(pybase64.b64decode(part["image_url"]["url"].partition(",")[2])))
                digest.update(repr(image.size).encode() + image.convert("RGB").tobytes())
            else:
                digest.update(part["text"].encode())
    return digest.hexdigest()[:16]


def _text(chunks: list[Json]) -> str:
    return "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])


def _whole(chunks: list[Json]) -> Json:
    message = {"role": "assistant", "content": _text(chunks)}
    choice = {"index": 0, "message": message, "finish_reason": chunks[-2]["choices"][0]["finish_reason"]}
    return chunks[-1] | {"object": "chat.completion", "choices": [choice]}


if __name__ == "__main__":
    port, engine, folder = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    recorder, app = Recorder(engine, Path(folder)), web.Application(client_max_size=1 << 28)
    app.add_routes([web.post(ROUTE, recorder.answer), web.route("*", "/{path:.*}", recorder.pass_on)])
    web.run_app(app, host="127.0.0.1", port=int(port), handler_cancellation=True, print=None)
