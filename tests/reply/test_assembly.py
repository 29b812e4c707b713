"""An assembled reply has the form of the engine's own. The differential suite compares the two on real engines."""

import asyncio

import pytest
from packaging.version import Version

from proxy.core.conversation import Route
from proxy.engines import DIALECTS, plain_reply
from proxy.reply import assembly, events
from tests.support.engine import chunk
from tests.support.requests import tool_call


def form_of(engine):
    return plain_reply.of(DIALECTS[engine]())


async def stream_of(*chunks):
    for each in chunks:
        yield events.encode(each)


def assembled(engine, *chunks):
    return asyncio.run(assembly.assembled(stream_of(*chunks), form_of(engine)))


def message_of(engine, *chunks):
    return assembled(engine, chunk("", role="assistant"), *chunks, chunk(finish="stop"))["choices"][0]["message"]


@pytest.mark.parametrize(
    ("engine", "alone", "beside_reasoning"),
    [("vllm", "", None), ("lmdeploy", None, None), ("sglang", "", ""), ("llamacpp", "", ""), ("ollama", "", "")],
)
def test_an_empty_answer_is_written_as_the_engine_writes_it(engine, alone, beside_reasoning):
    assert message_of(engine)["content"] == alone
    assert message_of(engine, chunk(reasoning="Hm"))["content"] == beside_reasoning


def test_a_field_that_is_null_in_the_engines_plain_reply_is_there():
    assert message_of("lmdeploy", chunk("Hi")) == {
        "role": "assistant",
        "content": "Hi",
        "reasoning_content": None,
        "tool_calls": None,
    }
    usage = {"prompt_tokens": 3, "prompt_tokens_details": {"cached_tokens": 0}}
    reply = assembled("vllm", {"object": "text_completion", "choices": [{"index": 0, "text": "a"}], "usage": usage})
    assert reply["choices"][0]["prompt_logprobs"] is reply["usage"]["completion_tokens_details"] is None
    assert reply["usage"]["prompt_tokens_details"] == {
        "cached_tokens": 0,
        "created_cache_tokens": None,
        "multimodal_tokens": None,
    }


@pytest.mark.parametrize(("engine", "index"), [("lmdeploy", {}), ("ollama", {"index": 0})])
def test_a_tool_call_keeps_its_index_where_the_engine_gives_one(engine, index):
    opening = chunk(tool_calls=[{"index": 0, **tool_call(arguments='{"a"')}])
    rest = chunk(tool_calls=[{"index": 0, "id": "", "function": {"name": None, "arguments": ": 1}"}}])
    assert message_of(engine, opening, rest)["tool_calls"] == [tool_call(arguments='{"a": 1}') | index]


def test_the_last_timings_stand():
    chunks = [chunk("a") | {"timings": {"cache_n": count}} for count in (5, 0)]
    assert assembled("llamacpp", *chunks)["timings"] == {"cache_n": 0}


@pytest.mark.parametrize(
    ("engine", "fields", "has_prefill", "can"),
    [
        ("vllm", {"tools": [], "stop": None, "echo": False, "logprobs": True, "n": 2}, False, True),
        ("vllm", {"prompt_logprobs": 0}, False, False),
        ("vllm", {"stop": "END"}, False, False),
        ("vllm", {"tools": [{}]}, False, False),
        ("lmdeploy", {"tools": [{}], "prompt": "ab"}, False, True),
        ("lmdeploy", {"prompt": ["a", "b"]}, False, False),
        ("sglang", {"return_token_ids": True}, False, False),
        ("llamacpp", {"logprobs": True}, False, False),
        ("llamacpp", {}, True, False),
    ],
)
def test_a_call_whose_stream_would_differ_is_not_streamed(engine, fields, has_prefill, can):
    assert (
        form_of(engine).can_be_streamed(Route.CHAT, fields, ["user", "assistant"][: 1 + has_prefill], may_reason=True)
        == can
    )


@pytest.mark.parametrize(("fields", "roles"), [({"stop": "."}, ["user"]), ({}, ["user", "assistant", "user"])])
def test_vllms_reasoning_parsers_matter_only_for_a_model_that_may_reason(fields, roles):
    assert [form_of("vllm").can_be_streamed(Route.CHAT, fields, roles, may_reason) for may_reason in (False, True)] == [
        True,
        False,
    ]


def test_only_the_releases_that_were_compared_are_known():
    known = {name for name, dialect in DIALECTS.items() if plain_reply.is_known(dialect(version=Version("0.18")))}
    assert known == {"lmdeploy", "llamacpp", "ollama"}
