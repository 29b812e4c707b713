import io
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from proxy.core.conversation import Size, Slices
from proxy.media import slicing
from tests.support import files


def cut(image, count):
    slices = Slices.of(Size(*image.size), count)
    boxes, pieces = zip(*slicing.cut(image, slices, slices.size), strict=True)
    return boxes, pieces


def ink(image):
    return sum(image.convert("L").histogram()[:128])


@given(st.integers(16, 3000), st.floats(4, 60), st.integers(1, 8), st.randoms(use_true_random=False))
def test_the_slices_cover_the_image_and_each_fits_its_room(width, aspect, count, chance):
    length = int(width * aspect)
    slices = Slices.of(Size(width, length), count)

    def find_gap(window):
        start = chance.randrange(*window)
        return chance.choice([None, (start, chance.randint(start + 1, window[1]))])

    spans = slicing.boundaries(length, slices, find_gap)
    assert (len(spans), spans[0][0], spans[-1][1]) == (count, 0, length)
    assert all(one[0] < other[0] < one[1] for one, other in pairwise(spans))
    assert max(end - start for start, end in spans) <= slices.size.height


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("inverted", [False, True])
def test_every_line_is_in_exactly_one_slice(turned, inverted):
    image = files.lined(400, 2030)
    image = image.transpose(Image.Transpose.TRANSPOSE) if turned else image
    boxes, pieces = cut(ImageOps.invert(image) if inverted else image, 6)
    pieces = [ImageOps.invert(piece) if inverted else piece for piece in pieces]
    assert sum(map(ink, pieces)) == ink(image)
    for box, piece in zip(boxes, pieces, strict=True):
        assert piece.crop((0, 0, *box.size)).tobytes() == image.crop(box).tobytes()


def test_the_rules_of_a_table_do_not_hide_the_gaps():
    plain = files.lined(400, 2030)
    ruled = plain.copy()
    for left in (2, 200, 397):
        ImageDraw.Draw(ruled).line((left, 0, left, 2030), "black", 2)
    for one, other in pairwise(cut(ruled, 6)[0]):
        assert ink(plain.crop((0, other.top, 400, one.bottom))) == 0


def test_upright_strokes_are_not_taken_for_a_gap():
    image = Image.new("L", (400, 1600), "white")
    for top in range(0, 1600, 40):
        for left in (100, 200):
            ImageDraw.Draw(image).rectangle((left, top, left + 3, top + 31), "black")
    for one, other in pairwise(cut(image, 4)[0]):
        assert ink(image.crop((0, other.top, 400, one.bottom))) == 0


def test_without_a_gap_the_slices_overlap_by_an_eighth_of_the_width():
    boxes, _ = cut(Image.open(io.BytesIO(files.noise("PNG", (160, 800)))), 5)
    assert [one.bottom - other.top for one, other in pairwise(boxes)] == [20] * 4
