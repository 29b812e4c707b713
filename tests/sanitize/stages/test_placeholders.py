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
