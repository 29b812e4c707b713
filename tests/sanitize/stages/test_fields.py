from tests.support.requests import (
    error_of,
    fixes_of,
    image,
    image_part,
    message_of,
    text,
    user,
)


def test_what_would_go_around_the_checks_is_refused(start):
    proxy, engine = start()
    for field in ("input_ids", "image_data", "kv_transfer_params", "migration_request"):
        assert error_of(proxy.chat(user("Hi"), **{field: [1]})) == (400, "unsupported_field", field)
    for part in (
        {"type": "image_data", "image_data": {"data": "/x"}},
        {"image_embeds": "AAAA"},
        {"type": "tool_result", "content": [image_part("/x")]},
    ):
        assert error_of(proxy.chat(user(part))) == (400, "unsupported_field", "messages[0].content[0]")
    assert "file_id" in message_of(proxy.chat(user({"type": "file", "file": {"file_id": "file-1"}})))
    assert engine.requests == []


def test_a_uuid_is_dropped_unless_allowed_and_the_pixels_are_the_same(start):
    parts = [image() | {"uuid": "a"}, image(2, 2) | {"uuid": "b"}, text("x") | {"uuid": "c"}]
    for allowed, expected in [(False, [None, None, None]), (True, ["a", None, None])]:
        proxy, engine = start(allow_image_uuid=allowed)
        assert "field_dropped" in fixes_of(proxy.chat(user(*parts)))
        assert [part.get("uuid") for part in engine.last["messages"][0]["content"]] == expected
