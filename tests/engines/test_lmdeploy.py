import pytest

from tests.support.engine import chunk, completion, stream
from tests.support.requests import assistant, calling, error_of, image, outline, said, text, user

OVERFLOW = "internal error happened, status code ResponseType.INPUT_LENGTH_ERROR"


def test_0_10_gets_one_text_part_per_message(sanitizer_for):
    sanitizer = sanitizer_for("internvl", "lmdeploy", "0.10")
    sanitizer.chat(
        said("system", text("a"), text("b")),
        user("c", "d"),
        assistant(text("e")),
        user(image()),
        user("1:", image(), "2:", image()),
    )
    assert sanitizer.last["messages"] == [
        said("system", "a\nb"),
        user("c\nd"),
        assistant("e"),
        user("<IMAGE_TOKEN>", image()),
        user("1:<IMAGE_TOKEN>2:<IMAGE_TOKEN>", image(), image()),
    ]


def test_0_10_gets_no_tool_message_beside_an_image(sanitizer_for):
    sanitizer = sanitizer_for("internvl", "lmdeploy", "0.10")
    result = said("tool", "Done", tool_call_id="call_1")
    sanitizer.chat(user("Look"), calling(), result)
    assert sanitizer.last["messages"][2] == result
    sanitizer.chat(user(image()), calling(), result)
    assert sanitizer.last["messages"][1:] == [calling() | {"content": ""}, user("Result of tool call call_1:\nDone")]


@pytest.mark.parametrize(("model", "release"), [("qwen", "0.14"), ("qwen3", "0.18")])
def test_later_releases_get_parts_in_order(sanitizer_for, model, release):
    sanitizer = sanitizer_for(model, "lmdeploy", release)
    sanitizer.chat(user("1:<IMAGE_TOKEN>2:<IMAGE_TOKEN>", image(), image(colour="blue")))
    assert sanitizer.last["messages"] == [user("1:", image(), "2:", image(colour="blue"))]


def test_a_family_whose_images_are_always_put_first_gets_one_text_and_no_marker(sanitizer_for):
    sanitizer = sanitizer_for("gemma", "lmdeploy")
    sanitizer.chat(user("a", image(), "<IMAGE_TOKEN>b"))
    assert sanitizer.last["messages"] == [user("ab", image())]


def test_before_0_18_the_operators_template_is_rendered_by_the_proxy(sanitizer_for, tmp_path):
    (template := tmp_path / "mine.jinja").write_text("{% for m in messages %}[{{ m.content }}]{% endfor %}")
    sanitizer = sanitizer_for("qwen", "lmdeploy", "0.14", chat_template=template)
    assert sanitizer.chat(said("system", "a"), user("b", image())).fixes == {"template_injected"}
    assert ([outline(m) for m in sanitizer.last["messages"]], sanitizer.last["do_preprocess"]) == (
        ["[a][b<IMAGE_TOKEN>]@"],
        False,
    )


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (completion(OVERFLOW, "error"), (400, "context_length_exceeded")),
        (completion("", "length", completion_tokens=0), (400, "context_length_exceeded")),
        (completion("in prompt processing error", "error"), (400, "engine_rejected")),
        (completion("internal error happened", "error"), (502, "engine_error")),
        (completion("Half an", "abort"), (502, "engine_error")),
        (stream(chunk(OVERFLOW, "error")), (400, "context_length_exceeded")),
        (stream(chunk("", "length")), (400, "context_length_exceeded")),
        (stream(done=False), (502, "engine_error")),
    ],
)
def test_failures_behind_200_become_errors(start, reply, expected):
    proxy, engine = start("internvl", "lmdeploy", "0.10")
    engine.reply = lambda _: reply
    assert error_of(proxy.chat(user("Hi")))[:2] == expected


def test_text_is_not_refused_on_a_context_that_only_the_files_state(sanitizer_for):
    sanitizer = sanitizer_for("qwen", "lmdeploy")
    assert sanitizer.chat(user("word " * 35_000)).accepted
