"""How the Messages and Responses routes tell a client why its answer ended."""

import json
from itertools import product

import pytest

from proxy.core.conversation import Route
from tests.support.engine import chunk, completion, refusal, stream
from tests.support.requests import tool_call, user
from tests.support.routes import body_for

streamed_and_not = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


@streamed_and_not
@pytest.mark.parametrize("words", [50_000, 1], ids=["found by the proxy", "found by the engine"])
def test_an_overflow_begins_with_the_words_that_make_an_agent_compact(start, words, streamed):
    proxy, engine = start()
    engine.reply = lambda _: refusal("This model's maximum context length is 4096 tokens.")
    body = {"model": "alias", "max_tokens": 9, "messages": [user("word " * words)], "stream": streamed}
    error = proxy.post("/v1/messages", json=body).json()["error"]
    assert (error["code"], error["message"].split(": ")[0]) == ("context_length_exceeded", "prompt is too long")


def ask(start, route, finish, streamed, **said):
    """The engine ends its chat reply with `finish`. Returns the client's reply, or its events."""
    proxy, engine = start(kind="somebody")
    said = said or {"content": "The total is $1,2"}
    events = [chunk(reasoning="Hm"), chunk(**said), chunk(finish=finish)]
    whole = completion(finish=finish, reasoning="Hm", **said)
    engine.reply = lambda body: stream(*events) if body.get("stream") else whole
    response = proxy.post(route, json={"model": "alias", "stream": streamed, **body_for(route, [user("Hi")])})
    if not streamed:
        return response.json()
    return [json.loads(line.removeprefix("data: ")) for line in response.text.splitlines() if line.startswith("data: ")]


@streamed_and_not
@pytest.mark.parametrize(
    ("finish", "told"),
    [
        ("stop", "end_turn"),
        ("eos_token", "end_turn"),
        ("length", "max_tokens"),
        ("repetition", "max_tokens"),
        ("content_filter", "refusal"),
    ],
)
def test_a_message_says_why_it_stopped(start, finish, told, streamed):
    reply = ask(start, Route.MESSAGES, finish, streamed)
    assert (reply[-2]["delta"] if streamed else reply)["stop_reason"] == told


@streamed_and_not
@pytest.mark.parametrize(
    ("finish", "status", "details"),
    [
        ("stop", "completed", None),
        ("length", "incomplete", {"reason": "max_output_tokens"}),
        ("repetition", "incomplete", {"reason": "max_output_tokens"}),
        ("content_filter", "incomplete", {"reason": "content_filter"}),
        ("parse_error", "incomplete", {"reason": None}),
    ],
)
def test_a_response_says_why_it_is_incomplete(start, finish, status, details, streamed):
    reply = ask(start, Route.RESPONSES, finish, streamed)
    response = reply[-1]["response"] if streamed else reply
    assert (response["status"], response["incomplete_details"]) == (status, details)
    assert [item["status"] for item in response["output"]] == ["completed", status]
    if streamed:
        assert reply[-1]["type"] == f"response.{status}"
        assert [event["item"] for event in reply if event["type"] == "response.output_item.done"] == response["output"]


@streamed_and_not
@pytest.mark.parametrize(
    ("route", "finish"),
    [*product([Route.MESSAGES, Route.RESPONSES], ["abort", "error", None]), (Route.MESSAGES, "parse_error")],
)
def test_an_ending_that_the_format_cannot_tell_is_an_error(start, route, finish, streamed):
    reply = ask(start, route, finish, streamed)
    assert (reply[-1] if streamed else reply)["error"]["code"] == "engine_error"


@streamed_and_not
def test_a_tool_call_that_was_filtered_is_not_to_be_run(start, streamed):
    reply = ask(start, Route.MESSAGES, "content_filter", streamed, tool_calls=[tool_call(arguments='{"path": "/ho')])
    assert (reply[-2]["delta"] if streamed else reply)["stop_reason"] == "refusal"
