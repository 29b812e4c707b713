"""Releases that cannot run beside the tests, on the wire."""

import pytest

from proxy.core.conversation import Size
from proxy.models import profile
from tests.support.engine import chunk, completion, stream, streamed_text
from tests.support.requests import assistant, image, outline, sizes_in, user

TILER_OF_0_5_4 = profile.named("internvl").geometry.changed({"max_tiles": 6})


@pytest.mark.parametrize("flags", [{}, {"max_image_tokens": 300}, {"context": 1500}])
def test_0_5_4_never_gets_an_internvl_image_of_one_tile(sanitizer_for, flags):
    sanitizer = sanitizer_for("internvl", release="0.5.4", **flags)
    for size in [(448, 448), (1, 1), (500, 420), (420, 500), (633, 633), (480, 360), (2000, 2000)]:
        for hints in ({}, {"max_dynamic_patch": 1}, {"detail": "low"}, {"max_pixels": 10_000}):
            assert sanitizer.chat(user(image(*size, **hints))).accepted
            assert TILER_OF_0_5_4.tokens(Size(*sizes_in(sanitizer.last)[0])) > 258, (size, hints)
    assert "engine_bug_avoided" in sanitizer.chat(user(image(448, 448))).fixes


def test_0_5_4_gets_no_field_that_it_rejects(sanitizer_for):
    sanitizer = sanitizer_for("internvl", release="0.5.4+cu118")
    outcome = sanitizer.chat(
        user("Hi"),
        max_completion_tokens=7,
        parallel_tool_calls=True,
        store=False,
        tool_choice="auto",
        top_k=3,
        stream_options={"include_usage": True, "include_obfuscation": False},
        tools=[{"type": "function", "function": {"name": "f", "strict": True}}],
        response_format={"type": "json_schema", "json_schema": {"name": "s", "schema": {"type": "object"}}},
    )
    assert outcome.fixes == {"field_dropped", "field_renamed"}
    assert sanitizer.last == {
        "model": "alias",
        "messages": [user("Hi")],
        "max_tokens": 7,
        "top_k": 3,
        "stream_options": {"include_usage": True},
        "tools": [{"type": "function", "function": {"name": "f"}}],
        "guided_json": {"type": "object"},
        "stop": ["<|im_end|>", "<|im_start|>", "<|endoftext|>"],
        "stop_token_ids": [705, 703, 701, 707],
    }


def test_0_5_4_gets_one_image_in_its_place(sanitizer_for):
    sanitizer = sanitizer_for("internvl", release="0.5.4")
    sanitizer.chat(user(image(896, 448)), assistant(), user("Left ", image(896, 448), " right"))
    assert [outline(message) for message in sanitizer.last["messages"]] == [
        "[image omitted]\n",
        "Noted.",
        "Left <image> right@",
    ]


@pytest.mark.parametrize("width", range(1, 13))
def test_a_stray_end_of_turn_never_reaches_the_client(start, width):
    proxy, engine = start("internvl", release="0.5.4")
    written = "A cat. <|im_end|> \n1 2 3"
    pieces = [chunk(written[i : i + width]) for i in range(0, len(written), width)]
    engine.reply = lambda body: (
        stream(*pieces, chunk(finish="length")) if body.get("stream") else completion(written, "length")
    )
    assert streamed_text(proxy.chat(user("Hi"), stream=True)) == "A cat."
    choice = proxy.create(user("Hi")).choices[0]
    assert (choice.message.content, choice.finish_reason) == ("A cat.", "stop")


@pytest.mark.parametrize(
    ("release", "count", "expected"),
    [("0.7.3", 3, (384, 288)), ("0.7.0", 4, (384, 288)), ("0.7.3", 2, (640, 480)), ("0.8.0", 3, (640, 480))],
)
def test_0_7_gets_three_deepseek_images_within_384(sanitizer_for, release, count, expected):
    sanitizer = sanitizer_for("deepseek", release=release)
    outcome = sanitizer.chat(user(image(640, 480)), assistant(), user(*[image(640, 480)] * (count - 1)))
    assert sizes_in(sanitizer.last) == [expected] * count
    assert ("engine_bug_avoided" in outcome.fixes) == (expected == (384, 288))


def test_a_request_that_meets_a_stale_image_cache_is_sent_once_more(start):
    proxy, engine = start()
    stale = stream(chunk("", role="assistant"), {"error": {"message": "Internal server error", "code": 500}})
    engine.reply = lambda _: stale if len(engine.requests) == 1 else stream(chunk("Fine", "stop"))
    assert streamed_text(proxy.chat(user(image()), stream=True)) == "Fine"
    assert engine.raw[0] == engine.raw[1]


def test_numbered_placeholders_count_across_the_request(sanitizer_for):
    sanitizer = sanitizer_for("phi3", release="0.7.3", templated=False, context=32768)
    sanitizer.chat(user("a", image()), assistant(), user("<|image_1|> b <|image_1|>", image(), image()))
    assert [outline(message) for message in sanitizer.last["messages"][::2]] == [
        "a<|image_1|>@",
        "<|image_2|> b <|image_3|>@@",
    ]


@pytest.mark.parametrize("flags", [{}, {"max_image_tokens": 300}, {"context": 1500}])
def test_an_unknown_family_on_0_5_4_never_gets_an_image_of_one_tile(sanitizer_for, caplog, flags):
    sanitizer = sanitizer_for("internvl", release="0.5.4", root="alias", **flags)
    for size in [(448, 448), (1, 1), (500, 420), (633, 633), (2000, 2000)]:
        for hints in ({}, {"max_dynamic_patch": 1}, {"detail": "low"}, {"max_pixels": 10_000}):
            assert sanitizer.chat(user(image(*size, **hints))).accepted
            assert TILER_OF_0_5_4.tokens(Size(*sizes_in(sanitizer.last)[0])) > 258, (size, hints)
    assert "engine_bug_avoided" in sanitizer.chat(user(image(448, 448))).fixes
    assert "family is unknown, so images are resized as that family needs. Set --profile" in caplog.text


@pytest.mark.parametrize(
    ("flags", "expected"),
    [({"root": "alias"}, (384, 288)), ({"root": "alias", "profile": "generic"}, (640, 480)), ({}, (640, 480))],
    ids=["unknown", "the operator rules the family out", "config.json rules it out"],
)
def test_a_model_without_a_profile_is_steered_only_if_it_could_be_of_the_faulty_family(sanitizer_for, flags, expected):
    sanitizer = sanitizer_for("novel", release="0.7.3", **flags)
    sanitizer.chat(user(*[image(640, 480)] * 3))
    assert sizes_in(sanitizer.last) == [expected] * 3
