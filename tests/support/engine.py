"""A recording engine that introduces itself as a given release of vLLM or LMDeploy."""

import asyncio
import json
import threading

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from tokenizers import Tokenizer

from proxy.discovery.learning.meters import QUESTION
from tests.support.requests import plain_json

_RECORDED = ("/v1/chat", "/v1/completions", "/v1/responses", "/v1/embeddings", "/v1/audio", "/v2", "/score", "/pooling")
_NEWEST = {"vllm": "0.35.0", "lmdeploy": "0.18"}
_LMDEPLOY_FIELDS = {
    "0.10": ["do_preprocess"],
    "0.14": ["do_preprocess", "chat_template_kwargs", "media_io_kwargs", "input_ids"],
    "0.18": ["chat_template_kwargs", "media_io_kwargs", "input_ids"],
}


def completion(content="Fine.", finish="stop", prompt_tokens=None, completion_tokens=2, **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    return {"id": "c", "object": "chat.completion", "choices": [choice], "usage": usage}


def chunk(content=None, finish=None, index=0, **delta):
    delta = delta if content is None else {"content": content, **delta}
    choice = {"index": index, "delta": delta, "finish_reason": finish}
    return {"id": "c", "object": "chat.completion.chunk", "choices": [choice]}


def stream(*events, done=True, hang=False):
    """Each event is written on its own. Bytes go out as they are, and a `threading.Event` is waited for."""

    async def pieces():
        for event in events:
            if isinstance(event, threading.Event):
                await asyncio.to_thread(event.wait, 60)
                continue
            yield event if isinstance(event, bytes) else f"data: {json.dumps(event)}\n\n"
            await asyncio.sleep(0.002)
        await asyncio.sleep(30 if hang else 0)
        if done:
            yield "data: [DONE]\n\n"

    return StreamingResponse(pieces(), media_type="text/event-stream")


def refusal(message, status=400):
    return JSONResponse({"object": "error", "message": message, "type": "BadRequestError", "code": status}, status)


def events_of(response):
    events = [event.removeprefix("data: ") for event in response.text.split("\n\n") if event.startswith("data: ")]
    assert events[-1] == "[DONE]"
    return [json.loads(event) for event in events[:-1]]


def streamed_text(response, index=0):
    choices = [choice for event in events_of(response) for choice in event.get("choices", ())]
    return "".join(choice["delta"].get("content") or "" for choice in choices if choice["index"] == index)


class Engine:
    """`reply` maps a chat body to a response, to JSON, or to None for never answering."""

    def __init__(self, folder, kind="vllm", release=None, context=4096, root=None, key=None, templated=True):
        self.kind, self.key, self.templated = kind, key, templated
        self.release = _NEWEST.get(kind) if release is None else release
        self.card = {"id": "alias", "object": "model", "owned_by": kind, "root": root or str(folder)}
        if kind in ("vllm", "sglang"):
            self.card["max_model_len"] = context
        self.cards, self.folder = [self.card], str(folder)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.reply = lambda body: completion()
        self.measure = lambda body: completion()  # answers the proxy's own questions about an image's cost
        self.requests, self.raw, self.headers, self.paths = [], [], [], []
        self.open_requests = 0
        self.loading = False

    @property
    def last(self):
        return self.requests[-1]

    def encode(self, text):
        return self.tokenizer.encode(text).ids

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        self.paths.append(path := request.url.path)
        if self.loading:
            response = Response(status_code=503)
        elif self.key and path.startswith("/v1") and request.headers.get("authorization") != f"Bearer {self.key}":
            response = JSONResponse({"error": "Unauthorized"}, 401)
        elif path.startswith(_RECORDED):
            return await self._chat(request, send)
        else:
            answer = await self.describe(path, await request.json() if request.method == "POST" else None)
            response = answer if isinstance(answer, Response) else JSONResponse(answer, 404 if answer is None else 200)
        return await response(scope, receive, send)

    async def _chat(self, request, send):
        if QUESTION.encode() in await request.body():
            return await JSONResponse(self.measure(await request.json()))(request.scope, request.receive, send)
        self.route, self.query = request.url.path, request.url.query
        self.raw.append(await request.body())
        self.requests.append(json.loads(self.raw[-1]) if self.raw[-1].startswith(b"{") else None)
        self.headers.append(request.headers)
        self.open_requests += 1
        try:
            if (reply := self.reply(self.last)) is None:
                await request.receive()  # returns when the proxy hangs up
            else:
                await (reply if isinstance(reply, Response) else JSONResponse(reply))(
                    request.scope, request.receive, send
                )
        finally:
            self.open_requests -= 1

    async def query(self, path, body=None):
        """Answers one of the proxy's own questions with no HTTP in between: the status, and the JSON."""
        self.paths.append(path)
        body = body and plain_json({"model": self.card["id"], **body})
        if path.startswith(_RECORDED):
            answer = self.measure(body) if QUESTION in json.dumps(body) else self.reply(body)
        else:
            answer = await self.describe(path, body)
        if isinstance(answer, Response):
            return answer.status_code, json.loads(answer.body) if answer.body else ""
        return 404 if answer is None else 200, answer

    async def describe(self, path, body):
        match self.kind, path:
            case _, "/health" | "/ready":
                return {}
            case _, "/metrics":
                return Response(f"open_requests {self.open_requests}\n", media_type="text/plain")
            case _, "/v1/models":
                return {"object": "list", "data": self.cards}
            case "vllm", "/version":
                return {"version": self.release}
            case "sglang", "/server_info":
                return {"version": "1.0.1"}
            case "sglang", "/model_info":
                return {"model_path": self.folder}
            case "vllm" | "sglang", "/tokenize" if "prompt" in body:
                return {"tokens": self.encode(body["prompt"])}
            case "vllm", "/tokenize" if not (self.templated or "chat_template" in body):
                return refusal("As of transformers v4.44, default chat template is no longer allowed, so you must")
            case "lmdeploy", "/openapi.json" if self.release:
                fields = dict.fromkeys(["messages", *_LMDEPLOY_FIELDS[self.release]])
                return {"components": {"schemas": {"ChatCompletionRequest": {"properties": fields}}}}
            case "lmdeploy", "/v1/encode":
                frame = "<|im_start|>user\n{}<|im_end|>" if body["do_preprocess"] and self.templated else "{}"
                return {"input_ids": self.encode(frame.format(body["input"]))}
        return None
