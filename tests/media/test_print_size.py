import io
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageOps

from proxy.core.page_content import Area
from proxy.media import pdf_process, print_size, text_layer
from tests.support import files, printed
from tests.support.models import REFERENCE, needs_reference
from tests.support.requests import encoded

PAGES = Path(__file__).parents[2] / "benchmarks" / "pages"


@pytest.mark.parametrize("type_size", [10, 14, 20, 32])
def test_a_line_measures_about_three_quarters_of_its_type(type_size):
    assert 0.65 <= print_size.line_height(printed.filled(900, 900, type_size, 70)) / type_size <= 0.95


@pytest.mark.parametrize(
    "change",
    [
        ImageOps.invert,
        lambda page: page.rotate(90),
        lambda page: page.rotate(1.5, Image.Resampling.BICUBIC, fillcolor="white"),
        lambda page: Image.open(io.BytesIO(encoded(page.point(lambda level: 60 + level // 2), "JPEG", quality=50))),
    ],
    ids=["white on black", "on its side", "slanted", "a dim photo"],
)
def test_the_measure_holds_as_pages_really_come(change):
    page = printed.filled(900, 900)
    assert print_size.line_height(change(page)) == pytest.approx(print_size.line_height(page), rel=0.3)


def facade():
    image = Image.new("L", (900, 3000), 200)
    for left in range(10, 900, 20):
        for top in range(10, 3000, 30):
            ImageDraw.Draw(image).rectangle((left, top, left + 9, top + 14), 40)
    return image


@pytest.mark.parametrize(
    "image",
    [facade(), Image.open(io.BytesIO(files.incompressible_png((600, 2000)))), Image.open(PAGES / "panorama.jpg")],
    ids=["windows", "noise", "a panorama"],
)
def test_pictures_have_no_print(image):
    assert print_size.line_height(image) == 0


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (500, 3), (9, 9)])
def test_tiny_images_have_no_print(size):
    assert print_size.line_height(Image.new("RGB", size)) == 0


def layer_of(file):
    return text_layer.of(*pdf_process.answer(file, "contents", 0))


def test_a_page_is_drawn_at_150_dpi_unless_its_print_is_small():
    lines = printed.sentences(10)
    assert layer_of(printed.pdf(printed.column(lines))).size == (1275, 1650)
    small = layer_of(printed.pdf(printed.column(lines, points=4.5)))
    assert (small.size.height > 2000, round(small.print_height, 1)) == (True, 9.5)


@pytest.mark.parametrize("dpi", [72, 150, 600])
def test_a_scan_is_drawn_at_its_own_resolution_whatever_its_page_claims(dpi):
    assert layer_of(encoded(printed.filled(1500, 2400), "PDF", resolution=dpi)).size == (1500, 2400)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_the_text_layer_says_which_way_is_up(degrees):
    layer = layer_of(printed.pdf(printed.column(printed.sentences(3)), page_keys=f"/Rotate {degrees}"))
    upright = Area.around(line.area for line in layer.lines).turned(layer.turn)
    assert (layer.turn, round(upright.left, 2), round(upright.top, 2)) == (-degrees % 360, 0.12, 0.12)


def test_text_that_is_not_shown_is_no_evidence():
    lines = printed.column(printed.sentences(3))
    assert layer_of(printed.pdf(lines, text_state="3 Tr")).lines == ()
    assert layer_of(printed.pdf(lines, page_keys="/CropBox[0 0 612 300]")).lines == ()


@needs_reference
def test_a_real_scan_on_a_tiny_page_keeps_its_pixels():
    layer = layer_of((REFERENCE / "pages" / "small_page_size.pdf").read_bytes())
    assert (layer.size, layer.lines) == (pytest.approx((1506, 2500), abs=5), ())


@needs_reference
def test_a_real_blank_page_whose_other_side_shines_through_is_unmarked():
    size, pixels, _ = pdf_process.answer(
        (REFERENCE / "pages" / "blank_book_pg1.pdf").read_bytes(), "draw", 0, (1368, 2429), 2560
    )
    assert print_size.is_unmarked(Image.frombytes("RGB", size, pixels))
