"""The schemes and keys that serve families whether or not they have a profile."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.core.conversation import Hints, Size
from proxy.models.geometry.padded import Padded
from tests.models.measured_families import GEOMETRIES, recorded_costs

KIMI = Padded(scheme="padded", patch=14, merge=2, max_patches=4096, max_side_patches=512)
EVERY = GEOMETRIES | {"kimi": KIMI}
sides = st.integers(1, 40) | st.integers(1, 9000)


@pytest.mark.parametrize("family", GEOMETRIES)
def test_a_scheme_gives_every_count_measured_on_vllm(family):
    costs = recorded_costs(family)
    assert len(costs) == 34
    assert {size: GEOMETRIES[family].tokens(size) for size in costs} == costs


@pytest.mark.parametrize("family", EVERY)
@settings(max_examples=30)
@given(size=st.builds(Size, sides, sides), cap=st.integers(520, 3000))
def test_shrinking_meets_the_cap(family, size, cap):
    geometry = EVERY[family]
    size = geometry.in_range(size)
    if geometry.tokens(size) > cap:
        assert geometry.tokens(geometry.in_range(geometry.shrink(size, cap))) <= cap


def test_a_line_of_text_gives_up_its_tiles_rather_than_its_shape():
    geometry = GEOMETRIES["deepseek-ocr"]
    assert geometry.shrink(Size(1200, 60), 600) == Size(640, 32)
    assert geometry.hinted(Size(1200, 60), Hints(max_tiles=1)) == Size(640, 32)


@pytest.mark.parametrize(
    ("size", "cells"), [(Size(29, 28), 2), (Size(896, 896), 1024), (Size(1792, 1792), 1024), (Size(14336, 14), 256)]
)
def test_padded_cells_are_rounded_up_after_scaling_to_the_limits(size, cells):
    assert KIMI.tokens(size) == cells
