import csv
import json

import pytest

from proxy.cli import main
from proxy.models import profile
from tests.support.models import REFERENCE, needs_reference

MEASURED = [name for name, family in profile.profiles().items() if family.verified and not family.is_generic]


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
        printed = [entry["tokens"] for entry in json.loads(capsys.readouterr().out)]
        if "do_pan_and_scan" in options:  # its wrappers hold prose and were not measured, so compare the views
            printed, expected = [tokens // 256 for tokens in printed], [int(row["tokens"]) // 256 for row in group]
        assert printed == expected
