import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.core.conversation import Hints, Size
from proxy.models import profile
from proxy.models.files import ModelFiles

sides = st.integers(1, 40) | st.integers(1, 9000)
sizes = st.builds(Size, sides, sides)


@pytest.mark.parametrize(
    ("family", "costs"),
    [
        ("internvl", [3330, 3330, 2306, 3330]),
        ("qwen2.5-vl", [101, 393, 2693, 15554]),
        ("qwen3-vl", [82, 302, 2042, 11846]),
        ("deepseek-vl2", [421, 1023, 1807, 2017]),
        ("smolvlm", [862, 862, 862, 862]),
        ("llava-1.5", [576, 576, 576, 576]),
        ("llava-next", [1368, 2340, 1948, 2340]),
        ("llava-onevision", [1317, 2929, 7269, 7309]),
        ("gemma3", [260, 260, 260, 260]),
        ("gemma4", [268, 268, 266, 268]),
        ("pixtral", [315, 1230, 2340, 3120]),
        ("mistral3", [117, 432, 1736, 2352]),
        ("glm-4.1v", [101, 393, 2693, 6032]),
        ("llama4", [147, 727, 2322, 1887]),
        ("minicpm-v-4.6", [68, 212, 600, 655]),
    ],
)
def test_costs_without_any_files(family, costs):
    usual = [Size(320, 240), Size(640, 480), Size(1920, 1080), Size(4032, 3024)]
    assert [profile.named(family).geometry.tokens(size) for size in usual] == costs


@pytest.mark.parametrize("family", profile.profiles())
@given(size=sizes, cap=st.integers(0, 5000))
def test_shrinking_meets_any_cap_from_the_floor_up(family, size, cap):
    geometry, cap = profile.named(family).geometry, profile.named(family).floor_tokens + cap
    size = geometry.in_range(size)
    assert geometry.in_range(size) == size
    if geometry.tokens(size) > cap:
        assert geometry.tokens(geometry.in_range(geometry.shrink(size, cap))) <= cap


@given(size=sizes, tiles=st.integers(1, 12))
def test_a_tile_hint_costs_what_the_engine_would_with_that_limit(size, tiles):
    geometry = profile.named("internvl").geometry
    assert geometry.tokens(geometry.hinted(size, Hints(max_tiles=tiles))) == geometry.changed(
        {"max_tiles": tiles}
    ).tokens(size)


def configured(family, options):
    return profile.choose(ModelFiles(), [], family, options)[0].geometry


@pytest.mark.parametrize(
    ("family", "options", "size", "cost"),
    [
        ("phi3-vision", {}, Size(500, 500), 144 * (4 * 4 + 1) + 12 * 5 + 1),
        ("phi3-vision", {}, Size(480, 640), 144 * (3 * 4 + 1) + 12 * 5 + 1),
        ("phi3-vision", {"num_crops": 4}, Size(1920, 1080), 144 * (2 * 2 + 1) + 12 * 3 + 1),
        ("minicpm-v", {}, Size(448, 448), 64 + 5),
        ("minicpm-v", {}, Size(1344, 1344), 64 * (3 * 3 + 1) + 5 + 2 * 9 + 2),
        ("minicpm-v", {"images_kwargs": {"max_slice_nums": 1}}, Size(4000, 1), 64 + 5),
    ],
)
def test_unverified_families_follow_their_makers_formulas(family, options, size, cost):
    assert configured(family, options).tokens(size) == cost


@given(size=sizes, cap=st.integers(260, 1400))
def test_gemmas_crops_can_be_shrunk_away(size, cap):
    geometry = configured("gemma3", {"do_pan_and_scan": True})
    assert geometry.tokens(geometry.shrink(size, cap)) <= cap


@pytest.mark.parametrize("family", ["llava-onevision", "pixtral", "mistral3", "glm-4.1v", "llama4", "minicpm-v-4.6"])
def test_shrinking_a_photo_keeps_its_shape_and_half_of_the_room(family):
    geometry, photo = profile.named(family).geometry, Size(4032, 3024)
    cap = geometry.tokens(photo) * 2 // 3
    smaller = geometry.shrink(photo, cap)
    assert cap / 2 <= geometry.tokens(smaller) <= cap
    assert smaller.aspect == pytest.approx(photo.aspect, rel=0.03)


@pytest.mark.parametrize(
    ("family", "tiles", "cost"),
    [
        ("llama4", 4, 145 * 4 + 147),
        ("llava-onevision", 4, 729 + 54 * 55),
        ("llava-next", 2, 576 + 24 * 25),
        ("minicpm-v", 4, 66 * 5 + 4),
        ("phi3-vision", 12, 144 * 13 + 12 * 4 + 1),
    ],
)
def test_a_tile_hint_gives_a_large_square_that_many_tiles(family, tiles, cost):
    geometry, square = profile.named(family).geometry, Size(3000, 3000)
    assert geometry.tokens(geometry.hinted(square, Hints(max_tiles=tiles))) == cost
    assert geometry.hinted(square, Hints(max_tiles=36)) == square
