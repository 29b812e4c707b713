"""Ollama's dialect on a stand-in, for what the real one in `tests/real` cannot be made to do."""

import asyncio
import base64
import json
import struct

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from proxy.engines import ollama_native
from tests.support.engine import completion, events_of, streamed_text
from tests.support.requests import calling, error_of, image, said, tool_call, user
from tests.support.servers import serving, wait_for

WORD = {"model": "eye", "message": {"role": "assistant", "content": "Red"}, "done": False}
END = {"model": "eye", "message": {"content": ""}, "done": True, "done_reason": "stop"}


class Ollama:
    def __init__(self):
        self.greeting, self.lines, self.load_status = "Ollama is running", [WORD, END], 200
        self.loaded_as, self.created, self.context = "eye:latest", 1, 4096
        self.paths, self.options, self.is_full = [], None, False
        self.chats, self.refusals = [], []

    async def answer(self, request):
        self.paths.append(path := request.url.path)
        match path:
            case "/":
                return PlainTextResponse(self.greeting)
            case "/api/version":
                return JSONResponse({"version": "0.24.0"})
            case "/v1/models":
                return JSONResponse({"data": [{"id": "eye:latest", "owned_by": "library", "created": self.created}]})
            case "/api/show":
                return JSONResponse({"model_info": {"general.architecture": "gemma3"}, "details": {"families": ["g"]}})
            case "/api/ps":
                model = {"name": self.loaded_as, "details": {"families": ["g"]}, "context_length": self.context}
                return JSONResponse({"models": [{"name": "other:latest", "context_length": 99}, model]})
            case "/v1/chat/completions":
                return JSONResponse(completion(prompt_tokens=20 + 64 * (await request.body()).count(b"base64,")))
            case "/api/generate" if self.is_full:
                return JSONResponse({"error": "server busy, please try again.  maximum pending requests exceeded"}, 503)
            case "/api/generate":
                self.options = (await request.json())["options"]
                return JSONResponse({"response": "Red", "done": True, "done_reason": "stop"})
            case "/api/embed":
                asked = await request.json()
                if not asked["truncate"] and max(map(len, asked["input"])) > self.context:
                    return JSONResponse({"error": "the input length exceeds the context length"}, 400)
                vectors = [[0.5, min(len(text), self.context)] for text in asked["input"]]
                return JSONResponse({"model": asked["model"], "embeddings": vectors, "prompt_eval_count": 7})
            case "/api/chat" if (await request.json())["messages"]:
                self.chats.append(await request.json())
                if self.refusals:
                    return self.refusals.pop()
                return Response(
                    "".join(json.dumps(line) + "\n" for line in self.lines), 200, None, "application/x-ndjson"
                )
            case "/api/chat":
                return JSONResponse({"error": "out of memory"} if self.load_status == 500 else {}, self.load_status)
        return Response(status_code=404)


def started(stack):
    engine = Ollama()
    engine.url = stack.enter_context(
        serving(Starlette(routes=[Route("/{path:path}", engine.answer, methods=["GET", "POST"])]))
    )
    return engine


@pytest.fixture
def ollama(stack):
    return started(stack)


@pytest.fixture
def proxy(ollama, proxy_to):
    client = proxy_to(ollama.url)
    client.model = "eye"
    return client


def explained(proxy, *parts):
    return proxy.post("/proxy/explain", json={"model": "eye", "messages": [user(*parts, "Hi")]}).json()


def test_a_stream_that_breaks_off_or_fails_ends_with_an_error(ollama, proxy):
    assert streamed_text(proxy.chat(user("Hi"), stream=True)) == "Red"
    for ollama.lines, reason in (([WORD], "ended before"), ([WORD, {"error": "the runner died"}], "the runner died")):
        assert reason in events_of(proxy.chat(user("Hi"), stream=True))[-1]["error"]["message"]


def saying(text="", **fields):
    return WORD | {"message": {"role": "assistant", "content": text, **fields}}


CALL = saying(tool_calls=[{"function": {"name": "f", "arguments": {}}}])


@pytest.mark.parametrize(
    ("lines", "reasons"),
    [
        ([WORD], []),
        ([CALL], []),
        ([WORD | {"done_reason": "stop"}], []),
        ([WORD, END | {"done_reason": None}], []),
        ([CALL, END], ["tool_calls"]),
        ([CALL, END | {"done_reason": "length"}], ["length"]),
        ([WORD, *[saying(" .")] * 31], ["repetition"]),
        ([WORD, *[saying("\n")] * 31], ["repetition"]),
        ([WORD, *[saying(" .")] * 9], []),
    ],
)
def test_only_an_answer_that_ollama_finished_has_a_true_end(lines, reasons):
    async def arriving():
        for line in lines:
            yield line

    def translator():
        return ollama_native.chat({"messages": []}).translator

    async def chunks():
        return [chunk async for chunk in translator().chunks(arriving())]

    text = "".join(line["message"]["content"] for line in lines)
    whole = lines[-1] | {"message": lines[0]["message"] | {"content": text}}
    for replies in ([translator().whole(whole)], asyncio.run(chunks())):
        assert [reason for reply in replies if (reason := reply["choices"][0]["finish_reason"])] == reasons


LOOPED = {"error": "prediction aborted, token repeat limit reached"}


def test_a_loop_that_ollama_reports_as_an_error_keeps_its_text(ollama, proxy):
    ollama.lines = [WORD, LOOPED]
    [choice] = proxy.chat(user("Hi")).json()["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("Red", "length")
    assert events_of(proxy.chat(user("Hi"), stream=True))[-1]["choices"][0]["finish_reason"] == "length"


def test_a_loop_whose_text_ollama_dropped_is_no_fault_of_the_replica(ollama, proxy):
    ollama.refusals = [JSONResponse(LOOPED, 500)]
    assert (error_of(proxy.chat(user("Hi"), max_tokens=110))[:2], len(ollama.chats)) == ((422, "engine_rejected"), 1)


def test_an_overflow_in_llama_cpps_words_teaches_the_context(ollama, proxy):
    message = "request (3010 tokens) exceeds the available context size (2048 tokens), try increasing it"
    inner = {"error": {"code": 400, "message": message, "n_prompt_tokens": 3010, "n_ctx": 2048}}
    ollama.refusals = [JSONResponse({"error": json.dumps(inner)}, 400) for _ in range(2)]
    assert error_of(proxy.chat(user("a " * 3000))) == (400, "context_length_exceeded", "messages")
    assert explained(proxy)["budget"]["context"] == 2048


@pytest.mark.parametrize(("effort", "think"), [("minimal", "low"), ("high", "high"), ("xhigh", "max")])
def test_an_effort_is_put_on_ollamas_scale(ollama, proxy, effort, think):
    proxy.chat(user("Hi"), reasoning_effort=effort)
    proxy.chat(user("Hi"), reasoning={"effort": effort})
    assert [chat["think"] for chat in ollama.chats] == [think] * 2


def test_a_model_that_could_not_be_loaded_is_discovered_at_the_next_request(ollama, proxy):
    ollama.load_status = 500
    assert error_of(proxy.chat(user("Hi")))[1] == "engine_error"
    ollama.load_status, ollama.loaded_as = 200, "the-same-weights:latest"
    assert explained(proxy)["budget"]["context"] == 4096


def test_a_model_that_is_created_anew_is_discovered_anew(ollama, proxy):
    assert explained(proxy)["budget"]["context"] == 4096
    ollama.created, ollama.context = 2, 8192
    proxy.chat(user("Hi"), model="absent")  # An unknown name makes the proxy read the list of models.
    assert explained(proxy)["budget"]["context"] == 8192


def test_what_ollama_cannot_take_is_refused_by_name(proxy):
    history = [user("Hi"), calling(tool_call()), said("tool", "Done.", tool_call_id="call_1")]
    assert proxy.chat(*history, stream=True).status_code == 200
    assert error_of(proxy.chat(user({"type": "hologram"}))) == (400, "unsupported_field", "messages")
    assert error_of(proxy.post("/v1/completions", json={"model": "eye", "prompt": ["a", "b"]}))[2] == "prompt"


def test_explain_gives_ollamas_own_cost_of_an_image_from_the_start(proxy):
    assert explained(proxy, image())["budget"]["images"] == 64


def test_a_completion_gets_the_defaults_of_the_openai_route(ollama, proxy):
    proxy.post("/v1/completions", json={"model": "eye", "prompt": "a", "frequency_penalty": 0.5})
    assert ollama.options == {"temperature": 1, "top_p": 1, "frequency_penalty": 0.5, "presence_penalty": 0}


def test_a_request_goes_past_a_replica_whose_queue_is_full(ollama, stack, proxy_to):
    ollama.is_full, other = True, started(stack)
    proxy = proxy_to(models={"eye": {"upstreams": [ollama.url, other.url]}})
    wait_for(lambda: proxy.get("/metrics").text.count('"} 1.0') == 2)  # Both are healthy.
    responses = [proxy.post("/v1/completions", json={"model": "eye", "prompt": "a"}) for _ in range(2)]
    assert [response.status_code for response in responses] == [200, 200]


def embedded(proxy, texts, **fields):
    return proxy.post("/v1/embeddings", json={"model": "eye", "input": texts, **fields})


def test_embeddings_come_in_openais_format(proxy):
    assert embedded(proxy, ["a", "bc"]).json() == {
        "object": "list",
        "data": [{"object": "embedding", "embedding": [0.5, index + 1], "index": index} for index in range(2)],
        "model": "eye",
        "usage": {"prompt_tokens": 7, "total_tokens": 7},
    }
    [packed] = embedded(proxy, "", encoding_format="base64").json()["data"]
    assert struct.unpack("<2f", base64.b64decode(packed["embedding"])) == (0.5, 0)


def test_a_text_to_embed_is_cut_only_if_the_client_asks(proxy):
    assert error_of(embedded(proxy, "a" * 5000))[:2] == (400, "context_length_exceeded")
    assert embedded(proxy, "a" * 5000, truncate_prompt_tokens=-1).json()["data"][0]["embedding"] == [0.5, 4096]


def test_a_server_that_only_imitates_its_routes_is_not_taken_for_it(ollama, proxy_to):
    ollama.greeting = "<html>"
    proxy_to(ollama.url).chat(user("Hi"), model="eye:latest")
    assert "/v1/chat/completions" in ollama.paths
    assert "/api/chat" not in ollama.paths
