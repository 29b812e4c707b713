from functools import cache

import pytest
from PIL import Image, ImageDraw

from tests.support import printed
from tests.support.requests import assistant, data_url, encoded, image, image_part, sizes_in, user

A4 = (1240, 1754)


def pdf_of_scans(count):
    page = printed.filled(1275, 1650)
    return encoded(page, "PDF", resolution=150, save_all=True, append_images=[page] * (count - 1))


@cache
def pages(count):
    return image_part(data_url(pdf_of_scans(count), "application/pdf"))


@cache
def scan(size=A4):
    return image_part(data_url(encoded(printed.filled(*size), "JPEG"), "image/jpeg"))


def losses(outcome):
    return [fix.detail for fix in outcome.call.fixes if fix.code == "detail_lost"]


def test_pages_that_the_budget_blurs_can_be_reported_with_the_remedy(sanitizer_for):
    sanitizer = sanitizer_for(context=2400, illegible="report")
    assert losses(sanitizer.chat(user(pages(2)))) == []
    blurred = losses(sanitizer.chat(user(pages(4))))
    assert len(blurred) == 4
    assert "{}x{}".format(*sizes_in(sanitizer.last)[0]) in blurred[0]
    assert '"split": "pages"' in blurred[0]


@pytest.mark.parametrize(
    ("model", "flags", "words"),
    [
        ("smolvlm", {"processor_kwargs": {"do_image_splitting": False}}, "at 512x512"),
        ("gemma", {"profile": "llava-1.5"}, "only the middle square"),
        ("qwen", {"max_image_tokens": 300}, "may cost 300 tokens"),
    ],
)
def test_a_scan_is_reported_with_the_limit_that_it_met(sanitizer_for, model, flags, words):
    (loss,) = losses(sanitizer_for(model, **flags).chat(user(scan())))
    assert words in loss


def test_pages_that_have_a_call_each_are_judged_too(start):
    proxy, _ = start(max_image_tokens=100)
    reply = proxy.chat(user(scan((800, 3300))), vlm_proxy={"split": "pages"}).json()
    assert all("detail_lost" in page["fixes"] for page in reply["vlm_proxy"]["pages"])


def test_small_print_is_found_in_a_screenshot_and_in_a_wide_page(sanitizer_for):
    wide = printed.pdf_part(printed.column(printed.sentences(30), points=4.5), size=(792, 612))
    sanitizer = sanitizer_for("gemma", disable=["slices"])
    assert len(losses(sanitizer.chat(user(printed.filled_part(1920, 1080, type_size=13), wide)))) == 2
    assert losses(sanitizer.chat(user(printed.filled_part(1920, 1080, type_size=28)))) == []


def test_photos_are_never_reported_whatever_their_shape(sanitizer_for):
    product = Image.new("RGB", A4, "white")
    ImageDraw.Draw(product).ellipse((300, 500, 900, 1200), "saddlebrown")
    photos = [image_part(data_url(encoded(product))), image(*A4, "skyblue"), image(*A4, "white")]
    sanitizer = sanitizer_for(max_image_tokens=260, illegible="reject")
    assert losses(sanitizer.chat(user(*photos))) == []


def test_the_operator_can_refuse_but_only_what_the_user_can_take_back(sanitizer_for):
    sanitizer = sanitizer_for(max_image_tokens=300, illegible="reject")
    assert sanitizer.chat(user("Read.", scan())).refusal == (400, "image_illegible", "messages[0].content[1]")
    assert len(losses(sanitizer.chat(user(scan()), assistant(), user("Again.")))) == 1


def test_explain_shows_what_the_model_would_see_of_a_refused_page(start):
    proxy, _ = start(max_image_tokens=300, illegible="reject")
    report = proxy.post("/proxy/explain", json={"model": "alias", "messages": [user(pages(2))]}).json()
    assert report["refusal"]["code"] == "image_illegible"
    seen = [(each["page"], each["detail_lost"], each["effective"]["detail"]) for each in report["images"]]
    assert seen == [(1, True, 0.32), (2, True, 0.32)]


def test_photos_shrink_before_a_page_becomes_illegible(sanitizer_for):
    sanitizer = sanitizer_for(context=2400)
    assert losses(sanitizer.chat(user(pages(1), *[image(1000, 1000)] * 3))) == []
    page, photo, *_ = sizes_in(sanitizer.last)
    assert page[0] * page[1] > 1.3 * photo[0] * photo[1]


def test_old_images_go_before_a_new_page_becomes_illegible(sanitizer_for):
    outcome = sanitizer_for(context=2400).chat(user(*[image(1000, 1000)] * 5), assistant(), user(pages(1)))
    assert ("image_evicted" in outcome.fixes, losses(outcome)) == (True, [])


def test_where_loss_is_only_reported_old_pages_are_blurred_rather_than_lost(sanitizer_for):
    outcome = sanitizer_for(context=2400, illegible="report").chat(user(pages(4)), assistant(), user("Again."))
    assert ("image_evicted" in outcome.fixes, len(losses(outcome))) == (False, 4)
