from functools import cache

import pytest
from PIL import Image

from tests.support import files
from tests.support.requests import (
    assistant,
    data_url,
    encoded,
    image,
    image_part,
    images_in,
    outline,
    said,
    sizes_in,
    urls_in,
    user,
)

WHOLE = (200, 5000)


@cache
def receipt(width=WHOLE[0], height=WHOLE[1]):
    return image_part(data_url(encoded(files.lined(width, height))))


@pytest.fixture
def gemma(sanitizer_for):
    return lambda context=32768, **flags: sanitizer_for("gemma", context=context, **flags)


def test_a_tall_image_goes_as_labelled_slices_at_its_own_resolution(gemma):
    sanitizer = gemma()
    assert sanitizer.chat(user(receipt(), "Read it.")).fixes - {"parts_merged"} == {"image_sliced"}
    assert sizes_in(sanitizer.last) == [(200, 855)] * 6
    labels = "".join(f"Slice {number}:@" for number in range(1, 7))
    opening = "One image in 6 slices, top to bottom, which may overlap.\n"
    assert outline(sanitizer.last["messages"][0]) == f"{opening}{labels}Read it."


def test_a_wide_strip_is_sliced_from_left_to_right(gemma):
    sanitizer, strip = gemma(), Image.new("RGB", (2400, 100), "blue")
    strip.paste("red", (0, 0, 1200, 100))
    sanitizer.chat(user(image_part(data_url(encoded(strip)))))
    assert [each.getpixel((9, 9)) for each in images_in(sanitizer.last)] == [(255, 0, 0), (255, 0, 0), (0, 0, 255)]
    assert "left to right" in outline(sanitizer.last["messages"][0])


def test_an_image_stored_on_its_side_is_sliced_upright(gemma):
    sanitizer = gemma()
    outcome = sanitizer.chat(user(image_part(data_url(files.oriented(files.lined(*WHOLE), 6), "image/jpeg"))))
    assert {"image_sliced", "image_converted"} <= outcome.fixes
    assert sizes_in(sanitizer.last) == [(200, 855)] * 6


@pytest.mark.parametrize("size", [(4032, 3024), (1170, 2532), (5120, 1440), (200, 1700), (8, 1500)])
def test_photos_screenshots_and_strips_that_stay_legible_keep_their_bytes(gemma, size):
    sanitizer, part = gemma(), image(*size)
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
    assert sizes_in(sanitizer.last) == [(310, 310)] * 5


@pytest.mark.parametrize(("flags", "count"), [({"max_images": 4}, 4), ({"context": 1400}, 3), ({"max_images": 1}, 1)])
def test_there_are_no_more_slices_than_the_limits_allow(gemma, flags, count):
    sanitizer = gemma(**flags)
    outcome = sanitizer.chat(user(receipt()))
    assert len(urls_in(sanitizer.last)) == count
    assert ("image_sliced" in outcome.fixes, "detail_lost" in outcome.fixes) == (count > 1, count == 1)


def test_the_images_of_a_turn_share_the_limit(gemma):
    sanitizer = gemma(max_images=7)
    sanitizer.chat(user(receipt(), image(), receipt()))
    assert sizes_in(sanitizer.last) == [(200, 1684)] * 3 + [(64, 64)] + [(200, 1684)] * 3


def test_slices_leave_an_earlier_image_its_place(gemma):
    sanitizer = gemma(max_images=4)
    assert "image_evicted" not in sanitizer.chat(user(image()), assistant(), user(receipt())).fixes
    assert len(urls_in(sanitizer.last)) == 4


def test_slices_do_not_displace_a_pinned_image(gemma):
    sanitizer = gemma(max_images=5, pin_images=3)
    assert "image_evicted" not in sanitizer.chat(user(*[image()] * 3), assistant(), user(receipt())).fixes
    assert len(urls_in(sanitizer.last)) == 5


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


@pytest.mark.parametrize("flags", [{"max_images": 7}, {"context": 2600}])
def test_the_slices_of_an_image_are_evicted_together(gemma, flags):
    sanitizer = gemma(**flags)
    outcome = sanitizer.chat(user(receipt()), assistant(), user(image(), image()))
    assert outline(sanitizer.last["messages"][0]) == "[image omitted]\n"
    assert ("image_evicted" in outcome.fixes, "image_sliced" in outcome.fixes) == (True, False)


@pytest.mark.parametrize("flags", [{"max_images": 8}, {"context": 2900}])
def test_slices_are_not_evicted_only_to_round_the_number_up(gemma, flags):
    sanitizer = gemma(**flags)
    sanitizer.chat(user(image()), assistant(), user(receipt()), assistant(), user(image(), image()))
    assert [outline(message).count("@") for message in sanitizer.last["messages"][::2]] == [0, 6, 2]


def test_growing_text_takes_slices_away_before_the_image(gemma):
    sanitizer = gemma(context=2400)
    sanitizer.chat(user(receipt()), assistant("word " * 150), user("Go on."))
    assert 1 < len(urls_in(sanitizer.last)) < 6


def tool(name, *parameters):
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in parameters}}
    return [{"type": "function", "function": {"name": name, "parameters": schema}}]


@pytest.mark.parametrize(
    ("system", "question", "fields", "is_sliced"),
    [
        ("Help.", "Where is the total?", {}, False),
        ("Answer with bounding boxes.", "The total.", {}, False),
        ("Help.", "Pay it.", {"tools": tool("left_click")}, False),
        ("Help.", "Pay it.", {"tools": tool("act", "x", "y")}, False),
        ("Be brief where you can.", "Read it.", {"tools": tool("save", "location")}, True),
    ],
)
def test_an_image_stays_whole_if_the_answer_may_hold_coordinates(gemma, system, question, fields, is_sliced):
    fixes = gemma(profile="gemma4").chat(said("system", system), user(receipt(400, 9000), question), **fields).fixes
    assert ("image_sliced" in fixes, "detail_lost" in fixes) == (is_sliced, not is_sliced)


def test_a_model_that_cannot_point_may_be_asked_where(gemma):
    assert "image_sliced" in gemma().chat(user(receipt(), "Where was this bought?")).fixes


def test_a_model_that_answers_in_pixels_gets_no_slices_even_if_they_are_not_mapped(sanitizer_for):
    sanitizer = sanitizer_for(max_image_tokens=260, disable=["coordinates"])
    assert sanitizer.chat(user(receipt())).fixes == {"image_resized", "detail_lost"}


@pytest.mark.parametrize("flags", [{"coordinates": "pixels"}, {"coordinates": "relative"}, {"disable": ["slices"]}])
def test_the_operator_can_keep_images_whole(gemma, flags):
    sanitizer = gemma(**flags)
    sanitizer.chat(user(receipt()))
    assert sizes_in(sanitizer.last) == [WHOLE]


def test_an_image_with_low_detail_stays_whole(gemma):
    assert "image_sliced" not in gemma().chat(user(image(*WHOLE, detail="low"))).fixes


def test_slices_do_not_share_the_clients_cache_key(gemma):
    sanitizer = gemma(allow_image_uuid=True)
    assert {"image_sliced", "field_dropped"} <= sanitizer.chat(user({**receipt(), "uuid": "mine"})).fixes
    assert "mine" not in str(sanitizer.last)


def test_slices_do_not_switch_off_the_tiling_of_another_image(sanitizer_for):
    sanitizer = sanitizer_for("deepseek", context=32768)
    sanitizer.chat(user(receipt(400, 9000), image(1000, 1000)))
    assert len(urls_in(sanitizer.last)) == 2


def test_slices_are_steered_around_an_engines_bug(sanitizer_for):
    sanitizer = sanitizer_for("deepseek", release="0.7.3", context=32768)
    assert {"image_sliced", "engine_bug_avoided"} <= sanitizer.chat(user(receipt(400, 20000))).fixes
    assert max(map(max, sizes_in(sanitizer.last))) <= 384


def test_an_embedding_is_of_the_whole_image(start):
    proxy, engine = start("gemma")
    response = proxy.post("/v1/embeddings", json={"model": "alias", "messages": [user(receipt())]})
    assert "detail_lost" in response.headers["x-vlm-proxy-fixes"]
    assert sizes_in(engine.last) == [WHOLE]


def test_explain_shows_each_slice_and_what_the_model_sees_of_it(start):
    proxy, _ = start("gemma")
    report = proxy.post("/proxy/explain", json={"model": "alias", "messages": [user(receipt())]}).json()
    first, *_, last = report["images"]
    assert (first["slice"]["box"]["top"], last["slice"]["box"]["bottom"], last["slice"]["number"]) == (0, 5000, 6)
    assert last["effective"] == {"width": 896, "height": 896, "crop": None, "detail": 1}
    assert report["budget"]["images"] == sum(each["sent"]["tokens"] for each in report["images"]) == 6 * 260
    assert report["prompt"].count("260 tokens⟧") == report["prompt"].count("Slice ") == 6
