import pytest

from tests.support.models import NO_SYSTEM_BESIDE_IMAGES, chatml
from tests.support.requests import assistant, calling, image, outline, said, tool_call, user
from tests.support.routes import on_every_route


def turns(body):
    return [(message["role"], outline(message)) for message in body["messages"]]


def test_screenshots_of_parallel_tools_follow_all_the_results_in_order(sanitizer_for):
    sanitizer = sanitizer_for(kind="lmdeploy")
    calls = calling(tool_call("a"), tool_call("b"))
    first, second = (
        said("tool", "Left", image(), tool_call_id="a"),
        said("tool", image(colour="blue"), tool_call_id="b"),
    )
    assert "image_moved" in sanitizer.chat(user("Look"), calls, first, second).fixes
    assert sanitizer.last["messages"][1:] == [
        calls | {"content": ""},
        said("tool", "Left", tool_call_id="a"),
        said("tool", "[see the attachment in the user's message]", tool_call_id="b"),
        user("From tool call a:\n", image(), "From tool call b:\n", image(colour="blue")),
    ]


def test_images_of_other_roles_join_the_next_user_turn(sanitizer_for):
    sanitizer = sanitizer_for(kind="lmdeploy")
    sanitizer.chat(said("system", "Logo:", image()), user("Hi"), assistant("Drawn:", image()), user("More"))
    assert turns(sanitizer.last) == [
        ("system", "Logo:"),
        ("user", "From the system message:\n@Hi"),
        ("assistant", "Drawn:"),
        ("user", "From the assistant message:\n@More"),
    ]


def test_nothing_comes_between_a_call_and_its_result_or_after_a_prefill(sanitizer_for):
    sanitizer = sanitizer_for(kind="lmdeploy")
    sanitizer.chat(
        user("Hi"),
        calling() | {"content": [image()]},
        said("tool", "Done", tool_call_id="call_1"),
        assistant("So", image()),
    )
    assert [role for role, _ in turns(sanitizer.last)] == ["user", "assistant", "tool", "user", "user", "assistant"]


AGENT = [
    said("system", "Rules"),
    user("One"),
    user("Two"),
    calling(),
    said("tool", "Done", tool_call_id="call_1"),
    user("Three"),
]


def test_a_lenient_template_gets_the_messages_as_they_are(sanitizer_for):
    sanitizer = sanitizer_for()
    assert (sanitizer.chat(*AGENT).fixes, sanitizer.last["messages"]) == (set(), AGENT)


def test_a_template_that_demands_alternation_gets_it_with_nothing_lost(sanitizer_for):
    sanitizer = sanitizer_for("strict")
    assert sanitizer.chat(*AGENT).fixes == {"messages_merged", "role_changed", "tools_in_prompt"}
    assert sanitizer.last["messages"] == [
        user("Rules\n\nOne\n\nTwo"),
        assistant('<tool_call>\n{"name": "screenshot", "arguments": {}}\n</tool_call>'),
        user("Result of tool call call_1:\nDone\n\nThree"),
    ]
    sanitizer.chat(assistant("Welcome"), user("Hi"))
    assert turns(sanitizer.last) == [("user", ""), ("assistant", "Welcome"), ("user", "Hi")]


@pytest.mark.parametrize("role", ["system", "developer"])
def test_a_system_message_joins_the_users_only_beside_an_image_if_the_template_demands(sanitizer_for, tmp_path, role):
    (template := tmp_path / "chat.jinja").write_text(NO_SYSTEM_BESIDE_IMAGES + chatml("<|image_pad|>"))
    sanitizer = sanitizer_for(chat_template=template)
    assert "role_changed" in sanitizer.chat(said(role, "Be brief."), user(image(), "What is it?")).fixes
    assert turns(sanitizer.last) == [("user", "Be brief.@What is it?")]
    sanitizer.chat(said(role, "Be brief."), user("Hi"))
    assert turns(sanitizer.last) == [(role, "Be brief."), ("user", "Hi")]


NEEDS_USER = "{% if 'user' not in messages | map(attribute='role') %}{{ raise_exception('No user.') }}{% endif %}"
NO_USER = [said("system", "Take a screenshot."), calling(), said("tool", "Done", tool_call_id="call_1")]


@on_every_route
def test_a_user_turn_is_added_only_where_the_template_demands_one(sanitizer_for, tmp_path, route):
    def roles(outcome):
        return [message.role for message in outcome.call.plan.messages]

    (template := tmp_path / "chat.jinja").write_text(NEEDS_USER + chatml("<|image_pad|>"))
    demanding = sanitizer_for(chat_template=template, release="0.10.0")
    outcome = demanding.on(route, *NO_USER)
    assert (roles(outcome), "role_changed" in outcome.fixes) == (["system", "user", "assistant", "tool"], True)
    assert "role_changed" not in demanding.on(route, *AGENT).fixes
    assert roles(sanitizer_for().on(route, *NO_USER)) == ["system", "assistant", "tool"]
