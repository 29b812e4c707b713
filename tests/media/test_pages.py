"""The pages of PDFs and TIFFs in one prompt."""

import io
import struct

import pytest
from PIL import ExifTags, Image, TiffImagePlugin

from proxy.core.conversation import Route
from tests.support import files, printed
from tests.support.files import BLUE, GREEN, RED
from tests.support.requests import assistant, close_to, data_url, image_part, images_in, outline, sizes_in, user

COLOURS = [RED, GREEN, BLUE]


def tiff(*frames):
    """Each frame is an image and its tags."""
    out = io.BytesIO()
    with TiffImagePlugin.AppendingTiffWriter(out) as writer:
        for picture, tags in frames:
            picture.save(writer, "TIFF", tiffinfo=tags)
            writer.newFrame()
    return out.getvalue()


def plain(colour, size=(60, 80), **tags):
    return Image.new("RGB", size, colour), {ExifTags.Base[name]: value for name, value in tags.items()}


def part(data):
    return image_part(data_url(data))


def colours_in(body):
    pixels = [page.convert("RGB").getpixel((9, 9)) for page in images_in(body)]
    return [next(colour for colour in COLOURS if close_to(pixel, colour)) for pixel in pixels]


@pytest.fixture(params=["PDF", "TIFF"])
def document(request):
    return part(files.pdf(*COLOURS, size=(60, 80)) if request.param == "PDF" else tiff(*map(plain, COLOURS)))


def test_all_pages_or_the_chosen_ones_are_sent_under_their_own_numbers(sanitizer_for, document):
    sanitizer = sanitizer_for()
    for pages, colours, prompt in [
        (None, COLOURS, "Page 1 of 3:@Page 2 of 3:@Page 3 of 3:@"),
        (" 2 \u2013 3", [GREEN, BLUE], "Page 2 of 3:@Page 3 of 3:@"),
        ("3-, 1, 3", [RED, BLUE], "Page 1 of 3:@Page 3 of 3:@"),
        (2, [GREEN], "@"),
    ]:
        outcome = sanitizer.chat(user(document), vlm_proxy={"pages": pages})
        assert (colours_in(sanitizer.last), outline(sanitizer.last["messages"][0])) == (colours, prompt)
        assert ("pages_selected" in outcome.fixes) == bool(pages)


def test_pages_that_are_embedded_get_no_labels_which_would_change_the_vector(sanitizer_for, document):
    sanitizer = sanitizer_for()
    for route, prompt in [(Route.EMBEDDINGS, "@@@"), (Route.TOKENIZE, "Page 1 of 3:@Page 2 of 3:@Page 3 of 3:@")]:
        sanitizer.sanitize({"model": "alias", "messages": [user(document)]}, route)
        assert outline(sanitizer.last["messages"][0]) == prompt


def test_a_single_page_behind_its_thumbnail_is_sent_in_its_place(sanitizer_for):
    sanitizer = sanitizer_for()
    sanitizer.chat(user(part(tiff(plain(RED, (30, 40), NewSubfileType=1), plain(GREEN)))))
    assert (colours_in(sanitizer.last), sizes_in(sanitizer.last)) == ([GREEN], [(60, 80)])


def test_a_range_past_the_end_is_refused_unless_the_document_is_an_old_one(sanitizer_for, document):
    sanitizer = sanitizer_for()
    refused = sanitizer.chat(user(document), vlm_proxy={"pages": "3-10"})
    assert (refused.refusal[1], "has 3 page(s)" in refused.message) == ("invalid_request", True)
    for pages, colours in [("3-10", [BLUE]), ("4-10", COLOURS)]:
        sanitizer.chat(user(document), assistant(), user("And?"), vlm_proxy={"pages": pages})
        assert colours_in(sanitizer.last) == colours
    assert sanitizer.chat(user(part(b"gone")), assistant(), user("And?"), vlm_proxy={"pages": "3-10"}).accepted


@pytest.mark.parametrize("limit", [{"max_pdf_pages": 2}, {"max_images": 2}, {"max_media_parts": 2}, {"context": 45}])
def test_the_refusal_of_a_long_document_names_the_options(sanitizer_for, document, limit):
    sanitizer = sanitizer_for(**limit)
    assert '"vlm_proxy": {"split": "pages"}' in sanitizer.chat(user(document)).message
    assert sanitizer.chat(user(document), vlm_proxy={"pages": "3"}).accepted


def test_each_page_of_a_tiff_has_its_own_size_and_orientation_and_a_thumbnail_is_no_page(sanitizer_for):
    sanitizer = sanitizer_for()
    thumbnail = plain(GREEN, (30, 40), NewSubfileType=1)
    sanitizer.chat(user(part(tiff(plain(RED), thumbnail, plain(BLUE, (100, 50), Orientation=6), plain(GREEN)))))
    assert (colours_in(sanitizer.last), sizes_in(sanitizer.last)) == (
        [RED, BLUE, GREEN],
        [(60, 80), (50, 100), (60, 80)],
    )
    sanitizer.chat(user(part(tiff(plain(RED), thumbnail))))
    assert colours_in(sanitizer.last) == [RED]


def test_a_later_page_of_a_tiff_is_checked_like_the_first(sanitizer_for):
    sanitizer = sanitizer_for(max_image_megapixels=1)
    refused = sanitizer.chat(user(part(tiff(plain(RED), (Image.new("1", (1001, 1000)), {})))))
    assert (refused.refusal[1], "Page 2" in refused.message) == ("image_too_large", True)
    whole = tiff(*map(plain, COLOURS))
    for end in (len(whole) // 2, len(whole) // 3 + 20, len(whole) - 100):
        assert sanitizer.chat(user(part(whole[:end]))).refusal[1] == "invalid_media"


def test_text_that_no_font_can_draw_is_reported(sanitizer_for):
    sanitizer = sanitizer_for()
    outcome = sanitizer.chat(user(part(files.text_pdf("金额"))))
    is_blank = images_in(sanitizer.last)[0].convert("L").getextrema() == (255, 255)
    assert ("font_missing" in outcome.fixes) == is_blank  # It depends on the fonts of this machine.
    assert "font_missing" not in sanitizer.chat(user(part(files.text_pdf("金额", is_visible=False)))).fixes
    assert "font_missing" not in sanitizer.chat(user(part(files.text_pdf("Größe", font="Arial")))).fixes


def test_a_dynamic_form_is_refused_with_the_remedy_and_a_static_one_is_drawn(sanitizer_for):
    sanitizer, form = sanitizer_for(), "/AcroForm<</Fields[]/XFA 4 0 R>>"
    dynamic = files.text_pdf("Please wait", font="Arial", catalog=form + "/NeedsRendering true")
    assert "dynamic XFA form" in sanitizer.chat(user(part(dynamic))).message
    assert sanitizer.chat(user(part(files.text_pdf("Name:", font="Arial", catalog=form)))).accepted


def test_a_mask_that_cannot_be_decoded_does_not_spoil_its_image(sanitizer_for):
    sanitizer = sanitizer_for()
    mask = Image.new("1", (60, 80)), {ExifTags.Base.NewSubfileType: 4}
    black_is_zero, is_a_mask = (struct.pack("<HHIH", 262, 3, 1, value) for value in (1, 4))
    for frames, colours in [([plain(RED), mask], [RED]), ([plain(RED), mask, plain(BLUE)], [RED, BLUE])]:
        data = tiff(*frames)
        assert black_is_zero in data
        assert sanitizer.chat(user(part(data.replace(black_is_zero, is_a_mask)))).accepted
        assert colours_in(sanitizer.last) == colours


def fax(size, dpi, mode="1", **tags):
    tags |= {"XResolution": dpi[0], "YResolution": dpi[1]}
    return Image.new(mode, size, "white"), {ExifTags.Base[name]: value for name, value in tags.items()}


def test_a_fax_is_stretched_until_its_pixels_are_square(sanitizer_for):
    sanitizer = sanitizer_for()
    standard = fax((204, 98), (204, 98))
    for frames, sizes in [
        ([standard], [(204, 204)]),
        ([standard, fax((204, 196), (204, 196)), fax((204, 391), (204, 391))], [(204, 204), (204, 196), (391, 391)]),
        ([fax((408, 98), (204, 98), Orientation=6)], [(204, 408)]),
        ([fax((204, 98), (204, 98), "RGB"), fax((204, 98), (300, 1)), fax((204, 98), (0, 0))], [(204, 98)] * 3),
    ]:
        assert "image_resized" not in sanitizer.chat(user(part(tiff(*frames)))).fixes
        assert sizes_in(sanitizer.last) == sizes


def test_the_slices_of_a_long_fax_are_stretched_too(sanitizer_for):
    page, tags = fax((200, 2500), (200, 100))
    page.paste(printed.filled(200, 5000, type_size=24).resize((200, 2500)).point(lambda level: 255 * (level > 160)))
    sanitizer = sanitizer_for("gemma", context=32768)
    sanitizer.chat(user(part(tiff((page, tags)))))
    whole, *slices = sizes_in(sanitizer.last)
    assert (whole, sum(height for _, height in slices) > 5000) == ((200, 5000), True)
