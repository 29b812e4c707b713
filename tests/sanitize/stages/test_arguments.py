import json

import pytest

from proxy.core.conversation import Route
from tests.support.requests import calling, tool_call, tool_result, user

CUT_OFF = '{"line": 3, "path": "a'


def history(arguments):
    return [user("Go."), calling(tool_call(arguments=arguments)), tool_result("error"), user("Continue.")]


def arguments_in(body):
    return body["messages"][1]["tool_calls"][0]["function"]["arguments"]


@pytest.mark.parametrize("route", [Route.CHAT, Route.RESPONSES])
@pytest.mark.parametrize("engine", [{"release": "0.7.3"}, {"kind": "lmdeploy"}], ids=str)
def test_arguments_that_the_engine_refuses_keep_what_was_written(sanitizer_for, engine, route):
    sanitizer = sanitizer_for(**engine)
    for arguments, expected in [(CUT_OFF, {"line": 3, "path": "a"}), ('{"a": [1, 2], "b', {"a": [1, 2]}), ("", {})]:
        outcome = sanitizer.on(route, *history(arguments))
        call = outcome.call.plan.messages[1].fields["tool_calls"][0]
        assert (outcome.fixes, json.loads(call["function"]["arguments"])) == ({"arguments_repaired"}, expected)


@pytest.mark.parametrize(
    ("release", "arguments"), [("0.35.0", CUT_OFF), ("0.5.4", CUT_OFF), ("0.7.3", "[1]"), ("0.7.3", '{"a":  1}')]
)
def test_arguments_that_the_engine_takes_are_left_alone(sanitizer_for, release, arguments):
    sanitizer = sanitizer_for(release=release)
    assert (sanitizer.chat(*history(arguments)).fixes, arguments_in(sanitizer.last)) == (set(), arguments)


@pytest.mark.parametrize("ending", ['"}', ""], ids=["whole", "cut off"])
def test_arguments_with_a_raw_line_break_keep_their_text(sanitizer_for, ending):
    sanitizer = sanitizer_for(release="0.7.3")
    sanitizer.chat(*history('{\n"path": "a\\"b",\n"text": "one\n\ttwo' + ending))
    assert json.loads(arguments_in(sanitizer.last)) == {"path": 'a"b', "text": "one\n\ttwo"}


def test_half_an_emoji_in_a_calls_arguments_is_replaced_too(sanitizer_for):
    sanitizer = sanitizer_for()
    outcome = sanitizer.chat(user("Hi"), calling(tool_call(arguments=r'{"a": "\ud83d"}')), max_tokens=4000)
    assert "text_repaired" in outcome.fixes
    assert sanitizer.last["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"a": "\ufffd"}'
