from tests.support.requests import (
    image,
    image_part,
    text,
    user,
)


def test_what_would_go_around_the_checks_is_refused(sanitizer_for):
    sanitizer = sanitizer_for()
    for field in ("input_ids", "image_data", "kv_transfer_params", "migration_request"):
        assert sanitizer.chat(user("Hi"), **{field: [1]}).refusal == (400, "unsupported_field", field)
    for part in (
        {"type": "image_data", "image_data": {"data": "/x"}},
        {"image_embeds": "AAAA"},
        {"type": "tool_result", "content": [image_part("/x")]},
    ):
        assert sanitizer.chat(user(part)).refusal == (400, "unsupported_field", "messages[0].content[0]")
    assert "file_id" in sanitizer.chat(user({"type": "file", "file": {"file_id": "file-1"}})).message
    assert sanitizer.bodies == []


def test_a_uuid_is_dropped_unless_allowed_and_the_pixels_are_the_same(sanitizer_for):
    parts = [image() | {"uuid": "a"}, image(2, 2) | {"uuid": "b"}, text("x") | {"uuid": "c"}]
    for allowed, expected in [(False, [None, None, None]), (True, ["a", None, None])]:
        sanitizer = sanitizer_for(allow_image_uuid=allowed)
        assert "field_dropped" in sanitizer.chat(user(*parts)).fixes
        assert [part.get("uuid") for part in sanitizer.last["messages"][0]["content"]] == expected
