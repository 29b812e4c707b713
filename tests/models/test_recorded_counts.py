"""Our counts against those that were measured on vLLM. tests/recorded/README.md describes them."""

import json

import pytest

from proxy.cli import main
from proxy.models import profile
from tests.models.measured_families import recorded_costs
from tests.support import checkpoints

VERIFIED = {name: family for name, family in profile.profiles().items() if family.verified and family.has_geometry}
ON_STAND_INS = [name for name in VERIFIED if recorded_costs(name)]
FINE_TUNES = [name for name, family in VERIFIED.items() if family.match.fine_tune and name not in ON_STAND_INS]
MEASURED = [name for name in VERIFIED if name not in (*FINE_TUNES, *ON_STAND_INS)]


@pytest.mark.parametrize("name", ON_STAND_INS)
def test_a_profile_gives_the_difference_that_an_image_made_to_vllms_prompt(name):
    costs = recorded_costs(name)
    newline = 1 if name.startswith("deepseek") else 0  # vLLM writes one after the placeholder, and it counts as text.
    assert {size: VERIFIED[name].geometry.tokens(size) + newline for size in costs} == costs


@pytest.mark.parametrize("name", FINE_TUNES)
def test_a_fine_tune_is_verified_only_as_its_base_is(name):
    base = VERIFIED[name].family
    assert (base in (*MEASURED, *ON_STAND_INS), VERIFIED[name].geometry) == (True, VERIFIED[base].geometry)


@pytest.mark.parametrize("family", MEASURED)
def test_tokens_equals_every_count_measured_on_vllm(family, tmp_path, capsys):
    rows = checkpoints.token_counts(family)
    assert len(rows) >= 18
    (model,) = {row["model"] for row in rows}
    source = checkpoints.write_configs(model, tmp_path)
    for images, options in {(row["images"], row["processor_kwargs"]) for row in rows}:
        group = [row for row in rows if (row["images"], row["processor_kwargs"]) == (images, options)]
        flags = ["--model-source", str(source), "--images", images, "--processor-kwargs", options or "{}", "--json"]
        main(["tokens", *flags, *(f"{row['width']}x{row['height']}" for row in group)])
        expected = [int(row["tokens"]) if row["tokens"] else None for row in group]
        printed = [entry["tokens"] for entry in json.loads(capsys.readouterr().out)]
        if "do_pan_and_scan" in options:  # its wrappers hold prose and were not measured, so compare the views
            printed, expected = [tokens // 256 for tokens in printed], [int(row["features"]) // 256 for row in group]
        assert printed == expected
