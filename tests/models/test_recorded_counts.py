"""Our counts against those that were measured on vLLM. tests/recorded/README.md describes them."""

import json

import pytest

from proxy.cli import main
from proxy.models import profile
from tests.support import checkpoints

MEASURED = [name for name, family in profile.profiles().items() if family.verified and not family.is_generic]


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
