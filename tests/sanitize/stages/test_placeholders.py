import pytest

from tests.support.requests import (
    QWEN_MARKER,
    image,
    user,
)

PAD = "<|image_pad|>"


def test_markers_of_any_family_give_the_positions(sanitizer_for, subtests):
    sanitizer = sanitizer_for()
    for marker in [
        *(
            QWEN_MARKER,
            f"<|vision_start|>{PAD * 300}<|vision_end|>",
            PAD * 300,
            "<IMAGE_TOKEN>",
            "<img><IMAGE_TOKEN></img>",
        ),
        *("<|image_1|>", "<image>", "<IMG_CONTEXT>", "<start_of_image>", "(<image>./</image>)", "[IMG]"),
    ]:
        with subtests.test(marker[:40]):
            outcome = sanitizer.chat(user(image(), image(colour="blue"), f"Old: {marker}\nNew: {marker}\nCompare."))
            assert sanitizer.last["messages"] == [user("Old: ", image(), "\nNew: ", image(colour="blue"), "\nCompare.")]
            assert outcome.fixes == {"image_positioned"}


XML = "Why is this feed invalid?\n<channel>\n  <image>\n    <url>logo.png</url>\n  </image>\n</channel>"


@pytest.mark.parametrize(
    "parts",
    [
        [XML, image()],
        ["Fix this:\n```xml\n<image>\n```", image()],
        ["[IMG]https://example.com/a.png[/IMG] does not show", image()],
        ["<image>\nOne marker is not enough for these two.", image(), image()],
    ],
    ids=["XML", "a code block", "BBCode", "too few"],
)
def test_text_that_only_looks_like_a_marker_is_kept(sanitizer_for, parts):
    sanitizer = sanitizer_for()
    assert (sanitizer.chat(user(*parts)).fixes, sanitizer.last["messages"]) == (set(), [user(*parts)])


def test_a_marker_works_beside_xml(sanitizer_for):
    sanitizer = sanitizer_for()
    sanitizer.chat(user(f"<image>\n{XML}", image()))
    assert sanitizer.last["messages"] == [user(image(), f"\n{XML}")]


def test_xml_with_the_models_own_marker_is_escaped_and_not_deleted(sanitizer_for):
    outcome = sanitizer_for("internvl").chat(user(image(), XML))
    assert (outcome.fixes, outcome.text.replace("\u200b", "")) == ({"token_defused"}, XML)
