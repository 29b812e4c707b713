import pytest
from PIL import Image

from tests.support import files, printed
from tests.support.engine import chunk, completion, stream, streamed_text
from tests.support.requests import (
    assistant,
    data_url,
    encoded,
    fixes_of,
    image,
    image_part,
    outline,
    sizes_in,
    urls_in,
    user,
)

WHOLE = (200, 5000)
SLICES = [(200, 1269)] * 4


def receipt(width=WHOLE[0], height=WHOLE[1]):
    return printed.filled_part(width, height)


@pytest.fixture
def gemma(sanitizer_for):
    return lambda context=32768, **flags: sanitizer_for("gemma", context=context, **flags)


@pytest.mark.parametrize("question", ["Read it.", "How much was the tap water?", "Where is the box of apples?"])
def test_an_image_with_small_print_is_followed_by_its_slices_whatever_the_question(gemma, question):
    sanitizer = gemma()
    assert sanitizer.chat(user(receipt(), question)).fixes - {"parts_merged"} == {"image_sliced"}
    assert (urls_in(sanitizer.last)[0], sizes_in(sanitizer.last)[1:]) == (receipt()["image_url"]["url"], SLICES)
    labels = "".join(f"Slice {number}:@" for number in range(1, 5))
    opening = "The same image again in 4 slices, top to bottom, which may overlap.\n"
    assert outline(sanitizer.last["messages"][0]) == f"@{opening}{labels}{question}"


def test_a_screenshot_with_small_print_gets_slices_only_if_the_request_asks(gemma):
    sanitizer, screenshot = gemma(), printed.filled_part(1920, 1080, type_size=14)
    assert sanitizer.chat(user(screenshot)).fixes == {"detail_lost"}
    assert sanitizer.chat(user(screenshot), vlm_proxy={"slices": "all"}).fixes - {"parts_merged"} == {"image_sliced"}
    assert "left to right" in outline(sanitizer.last["messages"][0])


def test_an_image_stored_on_its_side_is_sliced_upright(gemma):
    sanitizer = gemma()
    outcome = sanitizer.chat(user(image_part(data_url(files.oriented(printed.filled(*WHOLE), 6), "image/jpeg"))))
    assert {"image_sliced", "image_converted"} <= outcome.fixes
    assert sizes_in(sanitizer.last) == [WHOLE, *SLICES]


@pytest.mark.parametrize(
    "picture",
    [
        files.circle((4000, 800), "red"),
        Image.new("RGB", WHOLE, "white"),
        printed.filled(600, 2600, type_size=36),
        printed.filled(1275, 1650),
    ],
    ids=["a panorama", "nothing", "large print", "a page"],
)
def test_an_image_without_print_that_is_too_small_keeps_its_bytes_whatever_its_shape(gemma, picture):
    sanitizer, part = gemma(), image_part(data_url(encoded(picture)))
    assert not sanitizer.chat(user(part)).fixes & {"image_sliced", "detail_lost"}
    assert urls_in(sanitizer.last) == [part["image_url"]["url"]]


def test_a_model_that_sees_the_whole_image_well_gets_it_whole(sanitizer_for):
    sanitizer = sanitizer_for("qwen3")
    assert sanitizer.chat(user(receipt())).fixes == set()


def test_slices_help_against_a_cap_but_not_against_a_short_context(sanitizer_for):
    capped = sanitizer_for("qwen3", context=8192, max_image_tokens=260)
    outcome = capped.chat(user(receipt(300, 5000)))
    assert ("image_sliced" in outcome.fixes, "detail_lost" in outcome.fixes) == (True, False)
    assert all(round(width / 32) * round(height / 32) + 2 <= 260 for width, height in sizes_in(capped.last))
    short = sanitizer_for("qwen3", context=1024)
    assert short.chat(user(receipt(800, 5000))).fixes == {"image_resized", "detail_lost"}


def test_a_model_that_crops_gets_squares(gemma):
    sanitizer = gemma(profile="llava-1.5")
    sanitizer.chat(user(receipt(300, 1400)))
    assert sizes_in(sanitizer.last) == [(300, 1400), *[(492, 492)] * 3]
    assert "image_sliced" in sanitizer.chat(user(receipt(900, 9000))).fixes  # Its print stays small even so.


@pytest.mark.parametrize(("flags", "count"), [({"max_images": 4}, 4), ({"context": 1800}, 4), ({"max_images": 1}, 1)])
def test_there_are_no_more_slices_than_the_limits_allow(gemma, flags, count):
    sanitizer = gemma(**flags)
    outcome = sanitizer.chat(user(receipt()))
    assert len(urls_in(sanitizer.last)) == count
    assert ("image_sliced" in outcome.fixes, "detail_lost" in outcome.fixes) == (count > 1, count == 1)


def test_the_images_of_a_turn_share_the_limit(gemma):
    sanitizer = gemma(max_images=9)
    sanitizer.chat(user(receipt(), image(), receipt()))
    assert sizes_in(sanitizer.last) == [WHOLE, *[(200, 1684)] * 3, (64, 64), WHOLE, *[(200, 1684)] * 3]


def test_slices_leave_an_earlier_image_its_place(gemma):
    sanitizer = gemma(max_images=5)
    assert "image_evicted" not in sanitizer.chat(user(image()), assistant(), user(receipt())).fixes
    assert len(urls_in(sanitizer.last)) == 5


def test_slices_do_not_displace_a_pinned_image(gemma):
    sanitizer = gemma(max_images=7, pin_images=3)
    assert "image_evicted" not in sanitizer.chat(user(*[image()] * 3), assistant(), user(receipt())).fixes
    assert len(urls_in(sanitizer.last)) == 7


def test_slices_leave_room_for_a_long_answer(gemma):
    sanitizer = gemma(context=2400)
    assert "max_tokens_clamped" not in sanitizer.chat(user(receipt()), max_tokens=1200).fixes
    assert len(urls_in(sanitizer.last)) == 4


def test_without_eviction_all_turns_share_the_limit(gemma):
    sanitizer = gemma(max_images=6, disable=["history"])
    sanitizer.chat(user(receipt()), assistant(), user(image(), image()))
    assert len(urls_in(sanitizer.last)) == 6


def test_the_bytes_are_the_same_on_later_turns_and_other_replicas(gemma):
    one, other = gemma(max_images=8), gemma(max_images=8)
    one.chat(user(receipt(), "Read it."))
    other.chat(user(receipt(), "Read it."), assistant(), user(image(), image(), "And these?"))
    assert other.last["messages"][0] == one.last["messages"][0]


@pytest.mark.parametrize("flags", [{"max_images": 5}, {"context": 2000}])
def test_the_slices_of_an_image_are_evicted_together(gemma, flags):
    sanitizer = gemma(**flags)
    outcome = sanitizer.chat(user(receipt()), assistant(), user(image(), image()))
    assert outline(sanitizer.last["messages"][0]).count("@") == 0
    assert ("image_evicted" in outcome.fixes, "image_sliced" in outcome.fixes) == (True, False)


@pytest.mark.parametrize("flags", [{"max_images": 6}, {"context": 2400}])
def test_slices_are_not_evicted_only_to_round_the_number_up(gemma, flags):
    sanitizer = gemma(**flags)
    sanitizer.chat(user(image()), assistant(), user(receipt()), assistant(), user(image(), image()))
    assert [outline(message).count("@") for message in sanitizer.last["messages"][::2]] == [0, 4, 2]


def test_growing_text_takes_slices_away_before_the_image(gemma):
    sanitizer = gemma(context=2000)
    sanitizer.chat(user(receipt()), assistant("word " * 150), user("Go on."))
    assert 1 < len(urls_in(sanitizer.last)) < 5


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(("first", "calls"), [("The total is (12,500).", 1), ("It is at [120, 340, 150, 600].", 2)])
def test_an_answer_that_points_is_asked_for_again_from_the_whole_image(start, first, calls, is_streamed):
    proxy, engine = start("gemma4", context=32768)

    def reply(body):
        text = first if len(urls_in(body)) > 1 else "It is at [900, 340, 910, 600]."
        return stream(*map(chunk, text), chunk(finish="stop")) if body.get("stream") else completion(text)

    engine.reply = reply
    response = proxy.chat(user(receipt(400, 9000), "Find the total."), stream=is_streamed)
    text = streamed_text(response) if is_streamed else response.json()["choices"][0]["message"]["content"]
    assert (len(engine.requests), text) == (calls, first if calls == 1 else "It is at [900, 340, 910, 600].")
    assert ("image_sliced" in fixes_of(response), "detail_lost" in fixes_of(response)) == (calls == 1, calls == 2)


def test_a_request_can_keep_its_images_whole(gemma):
    assert gemma().chat(user(receipt()), vlm_proxy={"slices": "off"}).fixes == {"detail_lost"}


def test_a_model_that_answers_in_pixels_gets_no_slices_even_if_they_are_not_mapped(sanitizer_for):
    sanitizer = sanitizer_for(max_image_tokens=260, disable=["coordinates"])
    assert sanitizer.chat(user(receipt())).fixes == {"image_resized", "detail_lost"}


@pytest.mark.parametrize("flags", [{"coordinates": "pixels"}, {"coordinates": "relative"}, {"disable": ["slices"]}])
def test_the_operator_can_keep_images_whole(gemma, flags):
    sanitizer = gemma(**flags)
    sanitizer.chat(user(receipt()))
    assert sizes_in(sanitizer.last) == [WHOLE]


def test_an_image_with_low_detail_stays_whole(gemma):
    assert (
        "image_sliced"
        not in gemma().chat(user({**receipt(), "image_url": {**receipt()["image_url"], "detail": "low"}})).fixes
    )


def test_slices_do_not_share_the_clients_cache_key(gemma):
    sanitizer = gemma(allow_image_uuid=True)
    assert "image_sliced" in sanitizer.chat(user({**receipt(), "uuid": "mine"})).fixes
    assert str(sanitizer.last).count("mine") == 1


def test_slices_do_not_switch_off_the_tiling_of_another_image(sanitizer_for):
    sanitizer = sanitizer_for("deepseek", context=32768)
    sanitizer.chat(user(receipt(400, 9000), image(1000, 1000)))
    assert len(urls_in(sanitizer.last)) == 2


def test_an_embedding_is_of_the_whole_image(start):
    proxy, engine = start("gemma")
    response = proxy.post("/v1/embeddings", json={"model": "alias", "messages": [user(receipt())]})
    assert "detail_lost" in response.headers["x-vlm-proxy-fixes"]
    assert sizes_in(engine.last) == [WHOLE]


def test_explain_shows_each_slice_and_what_the_model_sees_of_it(start):
    proxy, _ = start("gemma")
    report = proxy.post("/proxy/explain", json={"model": "alias", "messages": [user(receipt())]}).json()
    whole, first, *_, last = report["images"]
    assert (first["slice"]["box"]["top"], last["slice"]["box"]["bottom"], last["slice"]["number"]) == (0, 5000, 4)
    assert (whole["slice"], whole["detail_lost"], last["effective"]["detail"]) == (None, False, 0.71)
    assert report["budget"]["images"] == sum(each["sent"]["tokens"] for each in report["images"]) == 5 * 260
    assert report["prompt"].count("260 tokens⟧") == report["prompt"].count("Slice ") + 1 == 5
