"""A mock of vLLM that follows each request's script: `python -m benchmarks.engine PORT MODEL_FOLDER`."""

import asyncio
import sys
from collections import defaultdict
from typing import Any

import uvloop
from aiohttp import web
from pydantic_core import from_json, to_json

from benchmarks.script import MODEL, Script

_CONTEXT = 262_144
_HEAD = {"id": "chatcmpl-benchmark", "created": 1, "model": MODEL}


class Engine:
    """The mock engine's request handlers. It counts its open requests, so that leaks can be seen."""

    def __init__(self, folder: str) -> None:
        self._card = {"id": MODEL, "object": "model", "owned_by": "vllm", "root": folder, "max_model_len": _CONTEXT}
        self._open = self._received = 0
        self._sickness: int | None = None  # Every chat request gets this status, while /health stays at 200.
        # Each event is set once that many requests are open.
        self._open_reached = defaultdict[int, asyncio.Event](asyncio.Event)

    async def describe(self, request: web.Request) -> web.Response:
        answers = {
            "/health": {"open_requests": self._open, "received": self._received},
            "/version": {"version": "0.35.0"},
            "/v1/models": {"object": "list", "data": [self._card]},
        }
        return web.json_response(answers.get(request.path), status=200 if request.path in answers else 404)

    async def fall_sick(self, request: web.Request) -> web.Response:
        self._sickness = int(request.match_info["status"])
        return web.Response()

    async def chat(self, request: web.Request) -> web.StreamResponse:
        self._received += 1
        if self._sickness:
            return web.json_response({"error": {"message": "Sick."}}, status=self._sickness)
        self._open += 1
        self._open_reached[self._open].set()
        try:
            body = from_json(await request.content.read())
            script, pieces = _read(body)
            if script.company:
                await self._open_reached[script.company].wait()
            if script.chunks:
                return await _stream(request, script, pieces)
            if script.fault == "hang":
                await asyncio.Event().wait()
            if script.fault == "crash":
                return _crash(request)
            if script.hold:
                await asyncio.sleep(script.hold)
            usage = {"prompt_tokens": 0, "completion_tokens": 1, "total_tokens": 1}
            if body.get("stream"):  # The proxy has asked for a stream, and puts the plain reply together itself.
                last = b"data: " + to_json(_HEAD | {"choices": [], "usage": usage}) + b"\n\ndata: [DONE]\n\n"
                return web.Response(
                    body=_event({"content": pieces[0]}, "stop") + last, content_type="text/event-stream"
                )
            choice = {"index": 0, "message": {"role": "assistant", "content": pieces[0]}, "finish_reason": "stop"}
            return web.json_response(_HEAD | {"object": "chat.completion", "choices": [choice], "usage": usage})
        finally:
            self._open -= 1


def _read(body: dict[str, Any]) -> tuple[Script, list[str]]:
    messages = body["messages"]
    parts = [part for message in messages if isinstance(message["content"], list) for part in message["content"]]
    script = Script.read(messages[0]["content"])
    return script, script.pieces(len(messages), sum(part["type"] == "image_url" for part in parts))


def _crash(request: web.Request) -> web.Response:
    """As uvicorn after an unhandled error: a 500, and a moment later the connection closes unannounced."""
    assert request.transport
    request.transport.pause_reading()
    asyncio.get_running_loop().call_later(0.02, request.transport.close)
    return web.Response(status=500, text="Internal Server Error")


async def _stream(request: web.Request, script: Script, pieces: list[str]) -> web.StreamResponse:
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for piece in pieces:
        await asyncio.sleep(script.gap)
        await response.write(_event({"content": piece}))
    match script.fault:
        case "hang":
            await asyncio.Event().wait()
        case "garble":
            await response.write(b'data: {"choices": [{\n\n')
        case None:
            await response.write(_event({}, "stop") + b"data: [DONE]\n\n")
    return response


def _event(delta: dict[str, Any], finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    return b"data: " + to_json(_HEAD | {"object": "chat.completion.chunk", "choices": [choice]}) + b"\n\n"


if __name__ == "__main__":
    engine, app = Engine(sys.argv[2]), web.Application()
    app.add_routes([web.get("/sick/{status}", engine.fall_sick)])
    app.add_routes([web.post("/v1/chat/completions", engine.chat), web.route("*", "/{path:.*}", engine.describe)])
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        backlog=4096,
        handler_cancellation=True,
        loop=uvloop.new_event_loop(),
    )
