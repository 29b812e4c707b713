"""What one caller can make the proxy do, and what it can see of another's."""

import pytest
from starlette.responses import JSONResponse

from tests.support.engine import Engine
from tests.support.requests import error_of, image_part, message_of, user
from tests.support.servers import serving


def with_key(key):
    return {"authorization": f"Bearer {key}"}


def test_a_stored_response_exists_only_for_the_key_that_made_it(start):
    proxy, engine = start(api_key=["mine", "theirs"])
    store = {}

    def reply(body):
        if body and "previous_response_id" not in body:
            store.update(id="resp_1", status="completed", output=[], metadata=body["metadata"])
        return store

    engine.reply = reply
    made = proxy.post("/v1/responses", json={"input": "Secret", "metadata": {"a": "b"}}, headers=with_key("mine"))
    assert (made.json()["metadata"], b"mine" in engine.raw[-1]) == ({"a": "b"}, False)
    for key, status in [("theirs", 404), ("mine", 200)]:
        engine.paths.clear()
        headers, continuing = with_key(key), {"input": "And?", "previous_response_id": "resp_1"}
        responses = [
            proxy.get("/v1/responses/resp_1", headers=headers),
            proxy.get("/v1/responses/resp_1?stream=true", headers=headers),
            proxy.post("/v1/responses/resp_1/cancel", headers=headers),
            proxy.post("/v1/responses", json=continuing, headers=headers),
        ]
        assert [response.status_code for response in responses] == [status] * 4
        assert ("/v1/responses/resp_1/cancel" in engine.paths) == (key == "mine")


class OpenListing(Engine):
    """Lists its models to anybody, and wants its key for the rest, as llama.cpp does."""

    async def __call__(self, scope, receive, send):
        is_allowed = (
            scope["path"] in ("/health", "/v1/models") or (b"authorization", b"Bearer mine") in scope["headers"]
        )
        if scope["path"] == "/props" or not is_allowed:
            await JSONResponse({}, 200 if is_allowed else 401)(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/proxy/explain"])
@pytest.mark.parametrize("kind", ["vllm", "llamacpp"])
def test_a_caller_without_the_engines_key_gets_no_work_done(stack, folders, proxy_to, site, web, kind, path):
    engine = Engine(folders / "qwen", key="mine") if kind == "vllm" else OpenListing(folders / "qwen", kind)
    proxy = proxy_to(stack.enter_context(serving(engine)), allow_media_host=["127.0.0.1"])
    body = {"model": "alias", "messages": [user(image_part(f"{web}/photo"))]}
    assert proxy.chat(user("Hi"), headers=with_key("mine")).status_code == 200
    for headers in ({}, with_key("wrong")):
        assert error_of(proxy.post(path, json=body, headers=headers))[:2] == (401, "invalid_api_key")
    assert not site.requests
    proxy.post(path, json=body, headers=with_key("mine"))
    assert site.requests


def test_a_batch_past_the_limit_is_refused(start):
    proxy, engine = start(max_batch_size=40)
    assert proxy.post("/v1/embeddings", json={"input": [[user("Hi")]] * 40}).status_code == 200
    refused = proxy.post("/v1/embeddings", json={"input": [[user("Hi")]] * 41})
    assert (error_of(refused), "--max-batch-size" in message_of(refused)) == ((400, "invalid_request", "input"), True)
    assert [len(body["messages"]) for body in engine.requests] == [40]
