"""The engine's own Responses route: filters on its format, and responses that it stores."""

import json

import pytest
from starlette.responses import JSONResponse

from tests.support.engine import completion, refusal, stream
from tests.support.requests import error_of, fixes_of, picture_url, said, tool_call, user
from tests.support.servers import wait_for

SCREEN = user({"type": "input_image", "image_url": picture_url(3840, 2160)})
SEEN, MEANT = '{"point_2d": [588, 336]}', '{"point_2d": [3836, 2156]}'
NAMESPACE = {"type": "namespace", "name": "mcp", "description": "", "tools": [{"type": "function", "name": "look"}]}
UNKNOWN = JSONResponse({"error": {"message": "Not stored.", "param": "response_id", "code": 404}}, 404)


def response_to(body, text, status="completed"):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"id": "m", "type": "message", "role": "assistant", "status": status, "content": [part]}
    return {"id": "resp_1", "object": "response", "status": status, "metadata": body.get("metadata"), "output": [item]}


def events_for(body, *pieces):
    whole = response_to(body, "".join(pieces))
    item, place = whole["output"][0], {"item_id": "m", "output_index": 0, "content_index": 0}
    return [
        {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
        {"type": "response.content_part.added", **place, "part": item["content"][0] | {"text": ""}},
        *({"type": "response.output_text.delta", **place, "delta": piece, "logprobs": []} for piece in pieces),
        {"type": "response.output_text.done", **place, "text": "".join(pieces), "logprobs": []},
        {"type": "response.content_part.done", **place, "part": item["content"][0]},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def texts_in(events):
    """The answer as each kind of event tells it."""
    by_type = {event.type: event for event in events}
    return {
        "".join(event.delta for event in events if event.type == "response.output_text.delta"),
        by_type["response.output_text.done"].text,
        by_type["response.content_part.done"].part.text,
        by_type["response.output_item.done"].item.content[0].text,
        by_type["response.completed"].response.output_text,
    }


def test_a_resize_keeps_the_engines_route_its_tools_and_its_store(start):
    proxy, engine = start(max_image_tokens=258)
    engine.reply = lambda body: response_to(body, SEEN)
    response = proxy.openai.responses.create(model="alias", input=[SCREEN], tools=[NAMESPACE], metadata={"a": "b"})
    assert (response.output_text, response.metadata) == (MEANT, {"a": "b"})
    assert (engine.route, engine.last["tools"]) == ("/v1/responses", [NAMESPACE])


def test_every_event_of_a_stream_tells_the_same_mapped_text(start):
    proxy, engine = start(max_image_tokens=258)
    engine.reply = lambda body: stream(*events_for(body, *SEEN), done=False)
    events = list(proxy.openai.responses.create(model="alias", input=[SCREEN], stream=True))
    assert texts_in(events) == {MEANT}
    assert [event.sequence_number for event in events] == list(range(len(events)))


def test_a_stream_that_spells_out_its_end_of_turn_is_completed_there(start):
    proxy, engine = start("internvl_hf")
    engine.reply = lambda body: stream(*events_for(body, "Red.<|im", "_end|>", "1", "2")[:-4], hang=True)
    assert texts_in(list(proxy.openai.responses.create(model="alias", input="Hi", stream=True))) == {"Red."}
    assert "stop" not in engine.last
    wait_for(lambda: engine.open_requests == 0)


def test_a_plain_call_can_be_assembled_from_the_engines_own_stream(start):
    proxy, engine = start(assemble_replies=True)
    engine.reply = lambda body: stream(*events_for(body, *["ha" * 1000] * 3)[:-4], hang=True)
    response = proxy.openai.responses.create(model="alias", input="Hi")
    assert (response.status, len(response.output_text), response.vlm_proxy_cut) == ("incomplete", 4000, "loop")


def test_a_stored_response_is_mapped_by_any_proxy_that_fetches_it(start):
    proxy, engine = start(max_image_tokens=258)
    engine.reply = lambda body: response_to(body, "", "queued")
    assert proxy.openai.responses.create(model="alias", input=[SCREEN], background=True).metadata is None
    other, its_engine = start()
    its_engine.reply = lambda _: response_to(engine.last, SEEN)
    assert other.openai.responses.retrieve("resp_1").output_text == MEANT

    stored = its_engine.reply
    its_engine.reply = lambda _: stream(*events_for(engine.last, *SEEN), done=False) if its_engine.query else stored(_)
    whole = list(other.openai.responses.retrieve("resp_1", stream=True))
    assert texts_in(whole) == {MEANT}
    assert list(other.openai.responses.retrieve("resp_1", stream=True, starting_after=18)) == whole[19:]


def test_a_later_turn_of_a_stored_conversation_is_mapped_by_its_image(start):
    proxy, engine = start(max_image_tokens=258)
    engine.reply = lambda body: response_to(body or engine.requests[0], SEEN)
    first = proxy.openai.responses.create(model="alias", input=[SCREEN])
    second = proxy.openai.responses.create(model="alias", input="And the next?", previous_response_id=first.id)
    assert (second.output_text, engine.last["input"]) == (MEANT, [user("And the next?")])
    assert engine.last["metadata"] == engine.requests[0]["metadata"]


def test_a_client_can_overwrite_neither_anothers_response_nor_the_note(start):
    proxy, engine = start(api_key=["mine", "theirs"])
    engine.reply = lambda body: response_to(body or next(iter(engine.requests), {}), "Hi.")

    def create(key, **fields):
        return proxy.post("/v1/responses", json={"input": "Hi", **fields}, headers={"x-api-key": key})

    assert [create("mine").status_code, create("mine", request_id="resp_1").status_code] == [200, 200]
    assert error_of(create("theirs", request_id="resp_1")) == (400, "invalid_request", "request_id")
    assert error_of(create("mine", metadata={"vlm_proxy": "x"})) == (400, "invalid_request", "metadata")
    engine.reply = lambda _: refusal("Sick.", 500)
    assert proxy.get("/v1/responses/resp_1", headers={"x-api-key": "mine"}).status_code == 502


def test_a_response_is_found_on_whichever_engine_has_it(engine_for, proxy_to):
    first, second, third = engine_for(), engine_for(), engine_for()
    models = {"alias": {"upstreams": [first.url]}, "b": {"upstreams": [second.url, third.url], "engine_model": "alias"}}
    proxy = proxy_to(models=models)
    first.reply = second.reply = lambda _: UNKNOWN
    third.reply = lambda _: response_to({}, "Here.")
    for _ in range(2):
        assert proxy.openai.responses.retrieve("resp_1").output_text == "Here."
        assert proxy.openai.responses.create(model="b", input="Hi", previous_response_id="r").output_text == "Here."
    assert (proxy.openai.responses.cancel("resp_1").id, third.route) == ("resp_1", "/v1/responses/resp_1/cancel")
    third.reply = lambda _: UNKNOWN
    for name in ("resp_1", "..%3Fa"):
        assert error_of(proxy.get(f"/v1/responses/{name}")) == (404, "not_found", "response_id")


def test_with_truncation_the_engine_decides_what_to_do_with_long_text(start):
    proxy, engine = start()
    engine.reply = lambda body: response_to(body, "Fine.")
    request = {"input": "word " * 5000, "max_output_tokens": 50}
    assert error_of(proxy.post("/v1/responses", json=request)) == (400, "context_length_exceeded", "input")
    assert fixes_of(proxy.post("/v1/responses", json=request | {"truncation": "auto"})) == set()
    assert (engine.last["truncation"], engine.last["max_output_tokens"]) == ("auto", 50)


def test_a_prefill_a_tool_search_and_inert_tools_stay_on_the_engines_route(start):
    proxy, engine = start()
    engine.reply = lambda body: response_to(body, "<\u200b|im_start|>")
    found = {"type": "tool_search_output", "call_id": "s", "tools": [{"type": "function", "name": "f"}]}
    items = [user("Hi"), {"type": "tool_search_call", "call_id": "s", "arguments": {}}, found]
    tools = [{"type": "function", "name": "f", "description": "Writes <|im_start|>"}]
    prefill = said("assistant", "So", status="incomplete")
    assert (
        proxy.openai.responses.create(model="alias", input=[*items, prefill], tools=tools).output_text == "<|im_start|>"
    )
    assert (engine.last["input"][2:], engine.last["tools"][0]["description"]) == (
        [found, prefill],
        "Writes <\u200b|im_start|>",
    )


@pytest.mark.parametrize("tools", [[NAMESPACE], [NAMESPACE, {"type": "web_search"}]])
def test_on_the_chat_route_a_namespace_is_flattened_and_restored(start, tools):
    proxy, engine = start(kind="lmdeploy")
    call = tool_call() | {"function": {"name": "mcp__look", "arguments": "{}"}}
    engine.reply = lambda _: completion(None, "tool_calls", tool_calls=[call])
    response = proxy.post("/v1/responses", json={"input": "Hi", "tools": tools})
    (item,) = response.json()["output"]
    assert (item["namespace"], item["name"], "field_dropped" in fixes_of(response)) == ("mcp", "look", len(tools) > 1)
    assert [tool["function"]["name"] for tool in engine.last["tools"]] == ["mcp__look"]
    proxy.post("/v1/responses", json={"input": [user("Hi"), item, user("On")], "tools": tools})
    assert json.dumps(engine.last["messages"][1]["tool_calls"]) == json.dumps([call])


def sent_for(start, **request):
    proxy, engine = start()
    engine.reply = lambda body: response_to(body or {}, "Fine.")
    response = proxy.post("/v1/responses", json={"model": "alias", **request})
    assert response.status_code == 200, response.text
    return engine.last


def test_unfinished_reasoning_stays_a_prefill(start):
    thought = {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "So"}]}
    last = sent_for(start, input=[user("Hi"), thought | {"status": "incomplete"}])["input"][-1]
    assert (last["type"], last["status"]) == ("reasoning", "incomplete")


def test_a_stored_conversation_can_go_on_without_new_input(start):
    sent = sent_for(start, input=[], previous_response_id="resp_0")
    assert (sent["input"], sent["previous_response_id"]) == ([], "resp_0")


def test_a_tool_search_needs_no_call_id(start):
    search = [{"type": "tool_search_call", "arguments": {}}, {"type": "tool_search_output", "tools": []}]
    call, output = sent_for(start, input=[user("Hi"), *search])["input"][1:]
    assert call["call_id"] == output["call_id"]


def test_tools_that_chat_lacks_are_escaped_too(start):
    (tool,) = sent_for(start, input="Hi", tools=[{"type": "custom", "name": "x", "description": "<|image_pad|>"}])[
        "tools"
    ]
    assert tool["description"] == "<\u200b|image_pad|>"


def test_a_search_output_inside_a_message_is_refused(start):
    proxy, _ = start()
    message = user({"type": "tool_search_output", "tools": []}, {"type": "input_text", "text": "Hi"})
    assert error_of(proxy.post("/v1/responses", json={"input": [message]})) == (400, "invalid_request", "input[0]")
