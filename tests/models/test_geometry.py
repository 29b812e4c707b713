import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.commands import main
from proxy.conversation import Hints, Size
from proxy.models import profile
from tests.support.models import REFERENCE, needs_reference

MEASURED = ["qwen2-vl", "qwen2.5-vl", "qwen3-vl", "qwen3.5", "internvl", "internvl-hf", "deepseek-vl2", "smolvlm"]
sides = st.integers(1, 40) | st.integers(1, 9000)
sizes = st.builds(Size, sides, sides)


@needs_reference
@pytest.mark.parametrize("family", MEASURED)
def test_tokens_equals_every_count_measured_on_vllm(family, capsys):
    with (REFERENCE / "token-counts.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["family"] == family and row["reference"].startswith("vllm")]
    assert len(rows) >= 18
    for images, options in {(row["images_in_request"], row["options"]) for row in rows}:
        group = [row for row in rows if (row["images_in_request"], row["options"]) == (images, options)]
        source = REFERENCE / "model-files" / group[0]["model"].replace("/", "--")
        flags = ["--model-source", str(source), "--images", images, "--processor-kwargs", options or "{}", "--json"]
        main(["tokens", *flags, *(f"{row['width']}x{row['height']}" for row in group)])
        expected = [int(row["with_wrappers"]) if row["with_wrappers"] else None for row in group]
        assert [entry["tokens"] for entry in json.loads(capsys.readouterr().out)] == expected


@pytest.mark.parametrize(
    ("family", "costs"),
    [
        ("internvl", [3330, 3330, 2306, 3330]),
        ("qwen2.5-vl", [101, 393, 2693, 15554]),
        ("qwen3-vl", [82, 302, 2042, 11846]),
        ("deepseek-vl2", [421, 1023, 1807, 2017]),
        ("smolvlm", [862, 862, 862, 862]),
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
