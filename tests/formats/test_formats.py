"""The other routes, through the official clients."""

import anthropic
import openai
import pytest

from proxy.engines import responses
from tests.support.engine import chunk, completion, stream
from tests.support.requests import (
    QWEN_MARKER,
    calling,
    error_of,
    image,
    outline,
    picture_url,
    said,
    sizes_in,
    tool_call,
    user,
)
from tests.support.servers import wait_for

SCHEMA = {"type": "object", "properties": {}}
TOOLS = [{"type": "function", "function": {"name": "screenshot", "parameters": SCHEMA}}]
CALL = tool_call("c1", '{"a": 1}')
PIECES = [
    chunk(reasoning="Hm"),
    chunk("Let me"),
    chunk(" look "),
    chunk(tool_calls=[{"index": 0, **tool_call("c1", '{"a"')}]),
    chunk(finish="tool_calls", tool_calls=[{"index": 0, "function": {"arguments": ": 1}"}}]),
    {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}},
]


def thinks_speaks_and_calls(body):
    return (
        stream(*PIECES)
        if body.get("stream")
        else completion("Let me look ", "tool_calls", 9, reasoning="Hm", tool_calls=[CALL])
    )


def anthropic_image(*size):
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/jpeg", "data": picture_url(*size).partition(",")[2]},
    }


def responses_image(*size):
    return {"type": "input_image", "image_url": picture_url(*size), "detail": "auto"}


class TestMessages:
    def test_the_request_goes_through_the_stages(self, start):
        proxy, engine = start("qwen3", "lmdeploy", context_length=4096)
        used = [
            {"type": "thinking", "thinking": "Hm", "signature": "s"},
            {"type": "tool_use", "id": "c1", "name": "screenshot", "input": {"a": 1}},
        ]
        result = {"type": "tool_result", "tool_use_id": "c1", "content": [anthropic_image(4032, 3024)]}
        proxy.anthropic.messages.create(
            model="alias",
            max_tokens=50,
            system=[{"type": "text", "text": "Rules", "cache_control": {"type": "ephemeral"}}],
            messages=[user("<|image_pad|>"), said("assistant", *used), user(result, "Go on")],
            tools=[{"name": "screenshot", "input_schema": SCHEMA}],
            tool_choice={"type": "any"},
            stop_sequences=["END"],
        )
        sent = engine.last
        assert [(message["role"], outline(message)) for message in sent["messages"]] == [
            ("system", "Rules"),
            ("user", "<\u200b|image_pad|>"),
            ("assistant", ""),
            ("tool", ""),
            ("user", "@"),
            ("user", "Go on"),
        ]
        assert (sent["messages"][2]["tool_calls"], sent["messages"][2]["reasoning"]) == ([CALL], "Hm")
        assert (sent["tools"], sent["tool_choice"], sent["stop"][:2]) == (TOOLS, "required", ["END", "<|im_end|>"])
        assert sizes_in(sent)[0] < (4032, 3024)

    @pytest.mark.parametrize("streamed", [False, True])
    def test_the_reply(self, start, streamed):
        proxy, engine = start()
        engine.reply = thinks_speaks_and_calls
        request = {"model": "alias", "max_tokens": 50, "messages": [user("Hi")]}
        if streamed:
            with proxy.anthropic.messages.stream(**request) as events:
                message = events.get_final_message()
        else:
            message = proxy.anthropic.messages.create(**request)
        thought, text, use = message.content
        assert (thought.thinking, text.text, use.id, use.name, use.input) == (
            "Hm",
            "Let me look ",
            "c1",
            "screenshot",
            {"a": 1},
        )
        assert (message.stop_reason, message.usage.input_tokens, message.usage.output_tokens) == ("tool_use", 9, 2)
        assert engine.last["stop_token_ids"] == [705, 701]

    def test_a_last_assistant_turn_is_continued(self, start):
        proxy, engine = start()
        proxy.anthropic.messages.create(model="alias", max_tokens=9, messages=[user("Hi"), said("assistant", "{")])
        assert (engine.last["continue_final_message"], engine.last["add_generation_prompt"]) == (True, False)

    def test_a_stop_sequence_is_named(self, start):
        proxy, engine = start(kind="lmdeploy")
        engine.reply = lambda _: completion("a END b")
        message = proxy.anthropic.messages.create(
            model="alias", max_tokens=9, messages=[user("Hi")], stop_sequences=["END"]
        )
        assert (message.content[0].text, message.stop_reason, message.stop_sequence) == ("a ", "stop_sequence", "END")

    def test_errors_have_anthropics_shape_and_the_clients_paths(self, start):
        proxy, engine = start()
        broken = {"type": "image", "source": {"type": "url", "url": "/a.png"}}
        with pytest.raises(anthropic.BadRequestError) as refused:
            proxy.anthropic.messages.create(model="alias", max_tokens=9, system="Rules", messages=[user(broken)])
        body = refused.value.body
        assert (body["type"], body["error"]["type"], body["error"]["param"]) == (
            "error",
            "invalid_request_error",
            "messages[0].content[0]",
        )
        engine.reply = lambda _: stream(chunk("So far"), done=False)
        with pytest.raises(anthropic.APIStatusError, match="ended before"):
            list(proxy.anthropic.messages.create(model="alias", max_tokens=9, messages=[user("Hi")], stream=True))


class TestResponses:
    REQUEST = {  # noqa: RUF012
        "model": "alias",
        "instructions": "Rules",
        "input": [
            user({"type": "input_text", "text": f"See {QWEN_MARKER}!"}, responses_image(64, 64)),
            {"type": "function_call", "call_id": "c1", "name": "screenshot", "arguments": '{"a": 1}'},
            {"type": "function_call_output", "call_id": "c1", "output": "Done"},
        ],
        "tools": [{"type": "function", "name": "screenshot", "parameters": SCHEMA}],
        "max_output_tokens": 50,
        "store": True,
    }

    def test_an_engine_whose_own_route_carries_the_fixes_gets_its_own_format(self, start):
        proxy, engine = start()
        engine.reply = lambda _: {"id": "resp_own", "object": "response", "output": []}
        assert proxy.openai.responses.create(**self.REQUEST, previous_response_id="resp_0").id == "resp_own"
        placed = user(
            {"type": "input_text", "text": "See "}, responses_image(64, 64), {"type": "input_text", "text": "!"}
        )
        added = {
            "stop_token_ids": [705, 701],
            "previous_response_id": "resp_0",
        }
        assert (engine.route, engine.last) == (
            "/v1/responses",
            self.REQUEST | added | {"input": [placed, *self.REQUEST["input"][1:]]},
        )

    @pytest.mark.parametrize("streamed", [False, True])
    def test_another_engine_gets_it_by_way_of_the_chat_route(self, start, streamed):
        proxy, engine = start(kind="lmdeploy")
        engine.reply = thinks_speaks_and_calls
        if streamed:
            with proxy.openai.responses.stream(**self.REQUEST) as events:
                assert (
                    "".join(event.delta for event in events if event.type == "response.output_text.delta")
                    == "Let me look "
                )
                response = events.get_final_response()
        else:
            raw = proxy.openai.responses.with_raw_response.create(**self.REQUEST)
            assert "field_dropped" in raw.headers["x-vlm-proxy-fixes"]  # nothing is stored
            response = raw.parse()
        assert engine.last["messages"] == [
            said("system", "Rules"),
            user("See ", image(detail="auto"), "!"),
            calling(CALL) | {"content": ""},
            said("tool", "Done", tool_call_id="c1"),
        ]
        assert (engine.last["tools"], engine.last["max_tokens"]) == (TOOLS, 50)
        thought, _, call = response.output
        assert (thought.content[0].text, response.output_text, call.call_id, call.arguments) == (
            "Hm",
            "Let me look ",
            "c1",
            '{"a": 1}',
        )
        assert (response.status, response.usage.total_tokens) == ("completed", 11)

        proxy.openai.responses.create(model="alias", input=[user("Hi"), *response.output, self.REQUEST["input"][2]])
        assert [(outline(m), m.get("reasoning"), m.get("tool_calls")) for m in engine.last["messages"]][1] == (
            "Let me look ",
            "Hm",
            [CALL],
        )

    def test_a_history_of_other_items_does_not_end_the_conversation(self, start):
        proxy, engine = start(defaults={"temperature": 0})
        call = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}", "namespace": "n"}
        items = [
            {"type": "web_search_call", "id": "w"},
            call,
            {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "x"},
            {"type": "custom_tool_call_output", "call_id": "b", "output": "Done"},
        ]
        assert proxy.post("/v1/responses", json={"input": items, "temperature": None}).status_code == 200
        cause = "Only messages, reasoning, tool calls and their outputs can be checked."
        assert engine.last["input"] == [
            said("assistant", f"[attachment could not be read] {cause}\n"),
            call,
            {"type": "function_call", "call_id": "b", "name": "patch", "arguments": '{"input": "x"}'},
            {"type": "function_call_output", "call_id": "b", "output": "Done"},
        ]
        assert engine.last["temperature"] == 0
        assert error_of(proxy.post("/v1/responses", json={"input": items[:1]})) == (
            400,
            "unsupported_field",
            "input[0].type",
        )

    def test_what_the_engines_own_route_would_lose_goes_by_way_of_chat(self, start):
        proxy, engine = start("deepseek", templated=False)
        assert proxy.post("/v1/responses", json={"input": "Hi"}).status_code == 200
        assert (engine.route, "chat_template" in engine.last) == ("/v1/chat/completions", True)
        refused = proxy.post("/v1/responses", json={"input": "Hi", "previous_response_id": "resp_0"})
        assert error_of(refused) == (400, "unsupported_field", "previous_response_id")
        assert not responses.can_carry({"messages": [said("assistant", "<|image", image(), "_pad|>")]})

    def test_the_engines_own_stream_is_cut_when_it_loops_and_never_ends_silently(self, start):
        proxy, engine = start()
        opening = [
            {"type": "response.created", "response": {"id": "resp_own", "output": []}},
            {"type": "response.output_item.added", "item": {"type": "message", "role": "assistant", "content": []}},
        ]
        engine.reply = lambda _: stream(
            *opening, *[{"type": "response.output_text.delta", "delta": "ha" * 1000}] * 3, hang=True
        )
        *_, last = proxy.openai.responses.create(model="alias", input="Hi", stream=True)
        assert (last.response.status, last.response.output_text, last.response.vlm_proxy_cut) == (
            "incomplete",
            "ha" * 2000,
            "loop",
        )
        wait_for(lambda: engine.open_requests == 0)
        engine.reply = lambda _: stream(*opening, done=False)
        with pytest.raises(openai.APIError, match="ended before"):
            list(proxy.openai.responses.create(model="alias", input="Hi", stream=True))


class TestRawText:
    def test_a_completion_gets_stops_and_inert_vision_tokens_but_keeps_its_turn_tokens(self, start):
        proxy, engine = start(stop=["<|im_end|>"])
        pieces = [
            {"choices": [{"index": i, "text": text}]}
            for i, text in [(0, "a<|im_"), (0, "end|>b"), (1, "<\u200b|image_pad|><|im_end|>")]
        ]
        engine.reply = lambda _: stream(*pieces, hang=True)
        chunks = proxy.openai.completions.create(model="alias", prompt=["<|im_start|>a", "<|image_pad|>"], stream=True)
        assert [(c.choices[0].text, c.choices[0].finish_reason) for c in chunks] == [
            ("a", None),
            ("", "stop"),
            ("<|image_pad|>", "stop"),
        ]
        assert (engine.last["prompt"], engine.last["stop_token_ids"]) == (
            ["<|im_start|>a", "<\u200b|image_pad|>"],
            [705, 701],
        )

    def test_token_ids_pass_unless_one_is_a_vision_tokens(self, start):
        proxy, _ = start()
        assert (
            proxy.post("/v1/completions", json={"prompt": [[1, 705]], "max_tokens": 0, "echo": True}).status_code == 200
        )
        assert error_of(proxy.post("/v1/completions", json={"prompt": [[1, 711]]})) == (
            400,
            "invalid_request",
            "prompt",
        )

    def test_an_embedding_gets_the_whole_context_for_its_images_and_no_stops(self, start):
        proxy, engine = start()
        engine.reply = lambda _: {"data": [{"embedding": [0.5]}]}
        assert proxy.post("/v1/embeddings", json={"messages": [user(image(2000, 1500))]}).json() == {
            "data": [{"embedding": [0.5]}]
        }
        assert (engine.route, engine.last) == ("/v1/embeddings", {"messages": [user(image(2000, 1500))]})
        proxy.post("/v1/embeddings", json={"messages": [user(image(4032, 3024))]})
        assert sizes_in(engine.last)[0] < (4032, 3024)
        proxy.openai.embeddings.create(model="alias", input="<|image_pad|>")
        assert engine.last["input"] == "<\u200b|image_pad|>"
