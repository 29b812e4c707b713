from tests.support.requests import (
    QWEN_MARKER,
    fixes_of,
    image,
    user,
)

PAD = "<|image_pad|>"


def test_markers_of_any_family_give_the_positions(start, subtests):
    proxy, engine = start()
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
            response = proxy.chat(user(image(), image(colour="blue"), f"Old: {marker}\nNew: {marker}\nCompare."))
            assert engine.last["messages"] == [user("Old: ", image(), "\nNew: ", image(colour="blue"), "\nCompare.")]
            assert fixes_of(response) == {"image_positioned"}
