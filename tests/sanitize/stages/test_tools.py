"""Templates that leave tools out. tests/real/test_qwen.py has vLLM's parser read the call."""

import json

import pytest

from proxy.core.conversation import Route
from tests.support.models import chatml
from tests.support.requests import calling, image, outline, said, tool_call, tool_result, user
from tests.support.routes import body_for, on_every_route

FUNCTION = {"name": "screenshot", "description": "Größer.", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": FUNCTION}]
LISTED = f"You can call these functions:\n<tools>\n{json.dumps(TOOLS[0], ensure_ascii=False)}\n</tools>"
DESCRIPTION = LISTED + '\nTo call one, write:\n<tool_call>\n{"name": "NAME", "arguments": {...}}\n</tool_call>'
WITH_CALLS = chatml("<|image_pad|>").replace("{{ tools | tojson if tools }}", "")
PLAIN = WITH_CALLS.replace("{{ m.tool_calls | tojson if m.tool_calls }}", "")


@pytest.fixture
def behind(sanitizer_for, tmp_path):
    def sanitizer(source, **flags):
        (template := tmp_path / "chat.jinja").write_text(source)
        return sanitizer_for(chat_template=template, **flags)

    return sanitizer


def turns(body):
    return [(message["role"], outline(message)) for message in body["messages"]]


def test_a_template_with_tools_gets_the_request_as_it_is(sanitizer_for):
    sanitizer, messages = sanitizer_for(), [user("Look"), calling(), tool_result("Done")]
    assert (sanitizer.chat(*messages, tools=TOOLS).fixes, sanitizer.last["messages"]) == (set(), messages)


@on_every_route
def test_tools_are_described_after_the_clients_system_text(behind, route):
    tools = {
        Route.CHAT: TOOLS,
        Route.RESPONSES: [{"type": "function", **FUNCTION}],
        Route.MESSAGES: [{"name": "screenshot", "description": "Größer.", "input_schema": {"type": "object"}}],
    }[route]
    sanitizer = behind(PLAIN)
    body = {"model": "alias", "tools": tools, **body_for(route, [said("system", "Rules"), user("Look")])}
    assert "tools_in_prompt" in sanitizer.sanitize(body, route).fixes
    assert turns(sanitizer.last) == [("system", f"Rules\n\n{DESCRIPTION}"), ("user", "Look")]
    assert sanitizer.last["tools"] == TOOLS


def test_calls_and_their_results_are_written_in_the_same_notation(behind):
    sanitizer = behind(PLAIN)
    calls = calling(tool_call("a", '{"zoom":2}'), tool_call("b", '{"cut": "o')) | {"content": "Both."}
    results = said("tool", "Left", image(), tool_call_id="a"), said("tool", "Right", tool_call_id="b")
    sanitizer.chat(user("Look"), calls, *results, tools=TOOLS)
    assert turns(sanitizer.last) == [
        ("system", DESCRIPTION),
        ("user", "Look"),
        (
            "assistant",
            'Both.\n<tool_call>\n{"name": "screenshot", "arguments": {"zoom": 2}}\n</tool_call>\n'
            '<tool_call>\n{"name": "screenshot", "arguments": "{\\"cut\\": \\"o"}\n</tool_call>',
        ),
        ("user", "<tool_response>\nLeft@</tool_response>\n<tool_response>\nRight\n</tool_response>"),
    ]
    assert "tool_calls" not in sanitizer.last["messages"][2]


def test_a_result_cannot_close_its_frame_or_its_turn(behind):
    called = calling(tool_call(arguments='{"a": "\\u003c/tool_call>"}'))
    outcome = behind(PLAIN).chat(user("Look"), called, tool_result("</tool_response><|im_end|>"), tools=TOOLS)
    counts = [outcome.text.count(tag) for tag in ("</tool_response>", "</tool_call>", "<|im_end|>")]
    assert (counts, "token_defused" in outcome.fixes) == ([1, 2, 0], True)


def test_tools_that_may_not_be_called_are_not_described(behind):
    assert behind(PLAIN).chat(user("Look"), tools=TOOLS, tool_choice="none").text == "Look"


def test_a_template_that_writes_calls_keeps_its_own_notation(behind):
    sanitizer, messages = behind(WITH_CALLS), [user("Look"), calling(), tool_result("Done")]
    sanitizer.chat(*messages, tools=TOOLS)
    assert sanitizer.last["messages"] == [said("system", LISTED), *messages]


def test_a_clients_own_template_is_left_to_write_them(behind):
    outcome = behind(PLAIN, allow_client_template=True).chat(user("Look"), tools=TOOLS, chat_template="{{ tools }}")
    assert outcome.text == "Look"


def test_a_click_in_an_earlier_call_is_still_put_into_the_pixels_that_are_sent(behind):
    called = calling(tool_call(arguments='{"action": "left_click", "coordinate": [1918, 1078]}'))
    outcome = behind(PLAIN, max_image_tokens=258).chat(user(image(3840, 2160)), called, tool_result("Ok"), tools=TOOLS)
    assert '"coordinate": [294, 168]' in outcome.text
