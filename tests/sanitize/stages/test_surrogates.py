from tests.support.requests import (
    calling,
    tool_call,
    user,
)


def test_half_an_emoji_in_a_calls_arguments_is_replaced_too(sanitizer_for):
    sanitizer = sanitizer_for()
    outcome = sanitizer.chat(user("Hi"), calling(tool_call(arguments=r'{"a": "\ud83d"}')), max_tokens=4000)
    assert "text_repaired" in outcome.fixes
    assert sanitizer.last["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"a": "\ufffd"}'
