import gzip
import json

import httpx
import pytest
from starlette.responses import JSONResponse, PlainTextResponse, Response

from tests.support.engine import Engine, chunk, completion, events_of, refusal, stream, streamed_text
from tests.support.requests import calling, error_of, fixes_of, image, message_of, said, text, tool_call, user
from tests.support.servers import free_port, samples, serving, wait_for


def test_a_good_request_arrives_as_it_was_sent(start):
    proxy, engine = start()
    body = {
        "model": "alias",
        "messages": [
            said("system", "Be brief.", name="rules"),
            user(
                text("Look") | {"cache_control": {"type": "ephemeral"}},
                image(detail="high"),
                {"type": "novel", "x": [1]},
            ),
            calling(),
            said("tool", "Done", tool_call_id="call_1"),
        ],
        "tools": [{"type": "function", "function": {"name": "screenshot", "parameters": {}}}],
        "n": 2,
        "logprobs": True,
        "seed": 2**70,
        "temperature": 0.1,
        "max_tokens": 9,
        "novel": {"a": None},
    }
    response = proxy.post(json=body)
    assert fixes_of(response) == set()
    assert {key: value for key, value in engine.last.items() if not key.startswith("stop")} == body


def test_a_reply_that_needs_no_change_keeps_its_bytes(start):
    proxy, engine = start()
    written = json.dumps(completion(None, "tool_calls", tool_calls=[tool_call()]) | {"novel": 1.50}, indent=3)
    engine.reply = lambda _: PlainTextResponse(written, headers={"x-novel": "r1"})
    response = proxy.chat(user("Hi"))
    assert (response.text, response.headers["x-novel"]) == (written, "r1")
    assert proxy.create(user("Hi")).choices[0].message.tool_calls[0].function.name == "screenshot"


def test_a_stream_keeps_its_events_however_they_are_split(start):
    proxy, engine = start()
    events = [
        chunk("Grüß"),
        chunk(tool_calls=[{"index": 0, **tool_call()}]),
        chunk(finish="stop"),
        {"choices": [], "usage": {}},
    ]
    written = b"".join(f"data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n".encode() for event in events)
    engine.reply = lambda _: stream(b": keep-alive\n\n", *(written[i : i + 7] for i in range(0, len(written), 7)))
    assert events_of(proxy.chat(user("Hi"), stream=True)) == events


def test_a_chunk_reaches_the_client_before_the_stream_ends_and_leaving_closes_it(start):
    proxy, engine = start()
    engine.reply = lambda _: stream(chunk("First"), hang=True)
    with proxy.create(user("Hi"), stream=True) as reply:
        assert next(reply).choices[0].delta.content == "First"
        assert engine.open_requests == 1
    wait_for(lambda: engine.open_requests == 0)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_client_that_leaves_before_any_answer_closes_the_upstream_request(start, streamed):
    proxy, engine = start()
    engine.reply = lambda _: None
    with pytest.raises(httpx.ReadTimeout):
        proxy.post(json={"messages": [user("Hi")], "stream": streamed}, timeout=1)
    wait_for(lambda: engine.requests and engine.open_requests == 0)


@pytest.mark.parametrize("ending", [[], [b"data: {broken\n\n"], [{"error": {"message": "died", "code": 500}}]])
def test_a_stream_that_breaks_ends_with_an_error_event(start, ending):
    proxy, engine = start()
    engine.reply = lambda _: stream(chunk("So far <"), *ending, done=False)
    response = proxy.chat(user("Hi"), stream=True)
    assert streamed_text(response) == "So far <"
    assert events_of(response)[-1]["error"]["code"] == "engine_error"


def test_models_are_listed_and_other_routes_are_closed(start):
    proxy, engine = start()
    assert [model.id for model in proxy.openai.models.list()] == ["alias"]
    for path in ("/terminate", "/invocations", "/sleep", "/docs", "/v1/models/../../terminate"):
        assert error_of(proxy.get(path)) == (404, "not_found", None)
    assert error_of(proxy.get("/v1/chat/completions"))[0] == 405
    assert set(engine.paths) <= {"/v1/models", "/health"}


def test_an_engine_that_is_down_or_loading_gives_503_and_is_picked_up(proxy_to, folders):
    port = free_port()
    proxy = proxy_to(f"http://127.0.0.1:{port}/v1/", ready=False)
    for model, stop_ids in [("qwen", [705, 701]), ("internvl", [705, 703, 701, 707])]:
        down = proxy.chat(user("Hi"))
        assert (error_of(down), down.headers["retry-after"]) == ((503, "engine_unavailable", None), "2")
        assert (proxy.get("/healthz").status_code, proxy.get("/readyz").status_code) == (200, 503)
        engine = Engine(folders / model)
        engine.loading = True
        with serving(engine, port):
            assert proxy.chat(user("Hi")).status_code == 503
            engine.loading = False
            wait_for(lambda: proxy.answers("/readyz"))
            assert proxy.chat(user("Hi")).status_code == 200
            assert engine.last["stop_token_ids"] == stop_ids


def test_a_connection_that_breaks_fails_only_its_own_request(start):
    proxy, engine = start()
    engine.reply = lambda _: Response(b"{", headers={"content-length": "9"})
    assert error_of(proxy.chat(user("Hi")))[:2] == (503, "engine_unavailable")
    assert (proxy.answers("/readyz"), "/version" in engine.paths) == (True, False)


def test_a_silent_engine_is_given_up_on(start):
    proxy, engine = start(engine_timeout=0.2)
    engine.reply = lambda _: None
    assert error_of(proxy.chat(user("Hi")))[:2] == (504, "engine_timeout")
    wait_for(lambda: engine.open_requests == 0)


def test_the_engines_retry_after_is_kept(start):
    proxy, engine = start()
    engine.reply = lambda _: Response("Busy", 429, {"retry-after": "30"})
    assert proxy.chat(user("Hi")).headers["retry-after"] == "30"


def test_a_listed_route_is_passed_on_behind_the_key(start):
    proxy, _ = start(allow_route=["/tokenize", "/version"], api_key="mine")
    mine = {"authorization": "Bearer mine"}
    assert proxy.post("/tokenize", json={"prompt": "<|im_end|>"}, headers=mine).json() == {"tokens": [705]}
    assert proxy.get("/version", headers=mine).json() == {"version": "0.35.0"}
    assert (proxy.get("/version").status_code, proxy.get("/version/x", headers=mine).status_code) == (401, 404)


ECHO = {"detail": [{"loc": ["body", "tools", 0, "type"], "msg": "Field required"}], "body": image(300, 300)}


@pytest.mark.parametrize(
    ("reply", "expected", "words"),
    [
        (refusal("Flat"), (400, "engine_rejected", None), "Flat"),
        (
            JSONResponse({"error": {"message": "Hot", "param": "body.top_p"}}, 400),
            (400, "engine_rejected", "top_p"),
            "Hot",
        ),
        (JSONResponse({"error": "Unauthorized"}, 401), (401, "invalid_api_key", None), "Unauthorized"),
        (JSONResponse({"detail": {"error": {"message": "Key"}}}, 401), (401, "invalid_api_key", None), "Key"),
        (JSONResponse(ECHO, 422), (400, "engine_rejected", "tools[0].type"), "tools[0].type: Field required"),
        (refusal(f"Bad {image(300, 300)['image_url']['url']} here"), (400, "engine_rejected", None), "Bad <data> here"),
        (refusal("Slow down", 429), (429, "engine_rejected", None), "Slow down"),
        (PlainTextResponse("", 500), (502, "engine_error", None), "The engine answered 500 and gave no reason."),
        (PlainTextResponse("<html>"), (502, "engine_error", None), "The engine's answer is not a completion."),
        (stream({"error": {"message": "Early", "code": 400}}), (400, "engine_rejected", None), "Early"),
    ],
)
def test_engine_errors_take_one_shape(start, reply, expected, words):
    proxy, engine = start()
    engine.reply = lambda _: reply
    response = proxy.chat(user("Hi"))
    assert (error_of(response), message_of(response)) == (expected, words)


def test_a_compressed_answer_is_unpacked_and_repeated_headers_are_joined(start):
    proxy, engine = start()
    packed = Response(gzip.compress(json.dumps(completion()).encode()), headers={"content-encoding": "gzip"})
    packed.raw_headers += [(b"X-Hop", b"a"), (b"x-hop", b"b"), (b"set-cookie", b"user=first")]
    engine.reply = lambda _: packed
    for _ in range(2):
        response = proxy.chat(user("Hi"))
        assert (response.json(), response.headers["x-hop"]) == (completion(), "a, b")
    assert not {"cookie", "accept-encoding"} & set(engine.headers[-1])


def test_a_content_type_that_is_not_ascii_is_passed_on(start):
    proxy, engine = start(observe_only=True)
    engine.reply = lambda _: Response(b"x", media_type="image/x; name=\xe9")
    assert (b"content-type", b"image/x; name=\xe9") in proxy.chat(user("Hi")).headers.raw


@pytest.mark.parametrize("streamed", [False, True])
def test_an_ending_reaches_a_chat_client_as_it_is_and_is_counted(start, streamed):
    proxy, engine = start()
    for finish in ("stop", "length", "abort", "content_filter", None):
        engine.reply = lambda _, finish=finish: stream(chunk("The total is $1,2"), chunk(finish=finish))
        response = proxy.chat(user("Hi"), stream=streamed)
        assert (events_of(response)[-1] if streamed else response.json())["choices"][0]["finish_reason"] == finish

    def counts():
        return {key[1:3]: count for key, count in samples(proxy).items() if key[0] == "endings_total"}

    endings = ("complete", "cut", "broken", "filtered", "broken")
    reasons = ("stop", "length", "abort", "content_filter", "none")
    wait_for(lambda: counts() == dict.fromkeys(zip(endings, reasons, strict=True), 1))


@pytest.mark.parametrize("kind", ["vllm", "lmdeploy", "llamacpp"])
def test_a_plain_call_that_loops_is_cut_as_a_stream_is(start, kind):
    proxy, engine = start(kind=kind)
    engine.reply = lambda body: stream(*[chunk("la " * 100)] * 50, hang=True) if body.get("stream") else None
    [plain] = proxy.chat(user("Hi"), max_tokens=2000).json()["choices"]
    assert (plain["finish_reason"], plain["vlm_proxy_cut"]) == ("length", "loop")
    assert plain["message"]["content"] == streamed_text(proxy.chat(user("Hi"), max_tokens=2000, stream=True))
    wait_for(lambda: engine.open_requests == 0)


def test_the_engines_own_guard_is_reported_only_where_it_can_fire(sanitizer_for):
    sanitizer, tools = sanitizer_for(context=8192), [{"type": "function", "function": {"name": "f"}}]
    for prompt, max_tokens, is_guarded in [("Hi", None, True), ("Hi", 4000, False), ("a " * 5000, None, False)]:
        fixes = sanitizer.chat(user(prompt), tools=tools, max_tokens=max_tokens).call.fixes
        is_reported = any(fix.code == "loop_guard_added" for fix in fixes)
        assert (is_reported, "repetition_detection" in sanitizer.last) == (is_guarded, is_guarded)
