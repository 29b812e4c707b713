"""What the Messages route sends and returns, where the engines' own routes set the standard."""

import json

import pytest
from starlette.responses import JSONResponse

from tests.support.engine import chunk, completion, stream
from tests.support.requests import assistant, fixes_of, outline, picture_url, text, user

USE = {"type": "tool_use", "id": "c1", "name": "f", "input": {}}


def ask(proxy, *messages, route="/v1/messages", **fields):
    return proxy.post(route, json={"model": "alias", "max_tokens": 9, "messages": list(messages), **fields})


def photo(width, height):
    data = picture_url(width, height).partition(",")[2]
    return {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": data}}


def result(*content, call_id="c1"):
    return {"type": "tool_result", "tool_use_id": call_id, "content": list(content)}


def test_turns_are_laid_out_as_the_engines_lay_them_out(start):
    proxy, engine = start()
    system = [text("x-anthropic-billing-header: cch=1"), text("Be "), text("brief.")]
    response = ask(proxy, user("Hi"), assistant(text(""), USE), user(result(text("a"), text("b"))), system=system)
    assert [message.get("content") for message in engine.last["messages"]] == ["Be brief.", "Hi", None, "a\nb"]
    assert fixes_of(response) == set()


def test_a_strict_template_gets_no_image_between_two_results(start):
    proxy, engine = start("strict")
    calls = assistant(USE, USE | {"id": "c2"})
    response = ask(proxy, user("Hi"), calls, user(result(photo(64, 64)), result(text("Second"), call_id="c2")))
    assert "Second\n\nFrom tool call c1:\n" in outline(engine.last["messages"][-1])
    assert "image_moved" in fixes_of(response)


@pytest.mark.parametrize("side", [64, 1000], ids=["parsed with the body", "decoded as it arrives"])
def test_a_correct_image_is_no_fix(start, side):
    proxy, engine = start()
    assert fixes_of(ask(proxy, user(photo(side, side)))) == set()
    assert engine.last["messages"][0]["content"][0]["image_url"]["url"] == picture_url(side, side)


def test_an_unknown_block_is_sent_as_its_json(start):
    proxy, engine = start()
    found = {"type": "search_result", "title": "Sky", "content": [text("Green.")]}
    page = {"type": "web_fetch_tool_result", "encrypted_content": "x", "content": photo(64, 64)}
    assert fixes_of(ask(proxy, user(found), assistant(page), user(result(found)))) == {"part_normalized"}
    without_file = {"type": "web_fetch_tool_result", "content": {"type": "image", "source": "[file omitted]"}}
    assert [json.loads(message["content"]) for message in engine.last["messages"]] == [found, without_file, found]


def test_system_messages_add_and_remove_tools(start):
    proxy, engine = start()
    added = {"type": "tool_definition", "definition": {"name": "b", "input_schema": {}}}
    changes = [
        {"type": "tool_addition", "tool": added},
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "a"}},
    ]
    ask(proxy, user("Hi"), {"role": "system", "content": changes}, tools=[{"name": "a", "input_schema": {}}])
    assert [tool["function"] for tool in engine.last["tools"]] == [{"name": "b", "parameters": {"type": "object"}}]


@pytest.mark.parametrize(
    ("kind", "added"),
    [
        ("vllm", {"reasoning_effort": "none", "continue_final_message": True, "add_generation_prompt": False}),
        ("lmdeploy", {"chat_template_kwargs": {"enable_thinking": False}}),
        ("somebody", {}),
    ],
)
def test_thinking_and_a_prefill_go_only_in_fields_that_the_engine_takes(start, kind, added):
    proxy, engine = start(kind=kind)
    response = ask(proxy, user("Hi"), assistant("{"), thinking={"type": "disabled"})
    usual = ("model", "messages", "max_tokens", "stop", "stop_token_ids")
    assert {key: value for key, value in engine.last.items() if key not in usual} == added
    assert fixes_of(response) == {"field_renamed" if added else "field_dropped"}


def test_usage_tells_the_cache_and_comes_at_the_start_of_a_stream(start):
    proxy, engine = start()
    usage = {"prompt_tokens": 90, "prompt_tokens_details": {"cached_tokens": 64, "created_cache_tokens": 16}}
    engine.reply = lambda _: stream(chunk("Hi") | {"usage": usage}, chunk(finish="stop"))
    first, *_ = proxy.anthropic.messages.create(model="alias", max_tokens=9, messages=[user("Hi")], stream=True)
    told = first.message.usage
    assert (told.input_tokens, told.cache_read_input_tokens, told.cache_creation_input_tokens) == (10, 64, 16)
    assert engine.last["stream_options"]["continuous_usage_stats"]


def test_where_the_engine_cannot_count_the_proxy_does_and_refuses_no_length(start):
    proxy, engine = start(kind="lmdeploy", context_length=4096)
    engine.reply = lambda _: stream(chunk("Hi", "stop"))
    words = len(engine.encode("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"))
    question = user(photo(280, 280), "Hi")
    first, *_ = proxy.anthropic.messages.create(model="alias", max_tokens=9, messages=[question], stream=True)
    counted = proxy.anthropic.messages.count_tokens(model="alias", messages=[question])
    assert first.message.usage.input_tokens == counted.input_tokens == words + 102
    long = proxy.anthropic.messages.count_tokens(model="alias", messages=[user("Hi" + " word" * 50_000)])
    assert long.input_tokens == pytest.approx(words + 50_000, abs=3)  # A word may be split where the text is.


@pytest.mark.parametrize(("theirs", "ours"), [("stop", "stop_sequences"), ("messages[1].content", "messages")])
def test_an_engines_error_names_the_clients_field(start, theirs, ours):
    proxy, engine = start()
    engine.reply = lambda _: JSONResponse({"error": {"message": "No", "param": theirs}}, 400)
    assert ask(proxy, user("Hi"), system="Rules").json()["error"]["param"] == ours
    engine.reply = lambda _: completion("")
    assert ask(proxy, user("Hi")).json()["content"] == [text("")]


def test_the_loose_spellings_that_lmdeploy_takes_are_taken(start):
    proxy, engine = start()
    found = {"type": "tool_result", "tool_use_id": "c1", "content": {"rain": True}}
    tools = [{"name": "f", "input_schema": {}}]
    response = ask(proxy, user("Hi"), assistant(USE), user(found), tools=tools, tool_choice="auto")
    assert (engine.last["tool_choice"], engine.last["messages"][-1]["content"]) == ("auto", '{"rain": true}')
    assert fixes_of(response) == {"part_normalized"}
