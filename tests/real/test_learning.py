"""With no profile and no model files, `profiles --learn` must find each family's costs on vLLM's real front end.

With WRITE_COVERAGE=1, the results are written into the table in docs/reference rather than compared with it.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from proxy.cli import main
from proxy.discovery import image_costs
from proxy.discovery.learning import candidates
from proxy.models import profile
from tests.models.sizes import random_sizes
from tests.real import model_folders, stand_in_models
from tests.real.model_folders import FROM_THE_BED, FROM_THE_HUB, HERE, HOME
from tests.real.stand_in_models import STAND_INS
from tests.support.models import needs_reference
from tests.support.requests import image, user
from tests.support.servers import Client, free_port, wait_for

DOCS = Path(__file__).parents[2] / "docs" / "reference" / "learned-costs.md"
UNSEEN_SIZES = 30
BED = FROM_THE_BED | {"qwen2.5-omni": "omni"}
IN_EVERY_RUN = ("step3", "lightonocr")
FAMILIES = [
    pytest.param(
        family,
        marks=[needs_reference] * (family in FROM_THE_HUB) + [pytest.mark.matrix] * (family not in IN_EVERY_RUN),
    )
    for family in sorted([*BED, *FROM_THE_HUB, *STAND_INS])
]


@pytest.fixture(scope="module")
def launcher():
    subprocess.run([HERE / "bed" / "run", "install"], check=True)
    command = [HOME / "env" / "bin" / "python", HERE / "fork_front_ends.py"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, text=True, env=model_folders.engines_environment()
    ) as process:
        yield process


@pytest.fixture
def front_end(launcher, family, tmp_path):
    if family in STAND_INS:
        folder, placeholder = stand_in_models.write(family, tmp_path / "model"), STAND_INS[family].placeholder
    else:
        placeholder = profile.named(family).placeholder
        is_in_bed = family in BED
        folder = (
            model_folders.of_the_bed(BED[family]) if is_in_bed else model_folders.completed(family, tmp_path / "model")
        )
    template, log, port = tmp_path / "template.jinja", tmp_path / "engine.log", free_port()
    template.write_text(stand_in_models.template(placeholder))
    flags = ["--host", "127.0.0.1", "--port", port, "--served-model-name", "model", "--max-model-len", 2048]
    flags += ["--chat-template", template, "--tokenizer-mode", "hf", "--dtype", "float32", "--mm-processor-cache-gb", 0]
    if family in ("internvl", "dots-ocr"):  # The only code in those folders is our own.
        flags.append("--trust-remote-code")
    log.touch()
    print(json.dumps([str(each) for each in (log, folder, *flags)]), file=launcher.stdin, flush=True)
    client = Client(f"http://127.0.0.1:{port}", "model")
    wait_for(lambda: client.answers("/health") or "The front end has ended." in log.read_text(), 900)
    wait_for(lambda: client.answers("/health") or pytest.fail(log.read_text()[-3000:]))
    return client


def true_costs(engine, sizes):
    """What each image adds to a prompt. Sizes that the model refuses are left out."""

    def count(*parts):
        return (
            engine.post("/tokenize", json={"model": "model", "messages": [user(*parts, "a", "b")]}).json().get("count")
        )

    bare = count()
    counts = {size: count(image(*size)) for size in sizes}
    return {size: tokens - bare for size, tokens in counts.items() if tokens}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_learned_geometry_is_exact_on_sizes_that_it_never_saw(front_end, family, tmp_path, capsys):
    (empty := tmp_path / "empty").mkdir()
    (folder := tmp_path / "profiles").mkdir()
    main(["profiles", "--learn", "--upstream", front_end.url, "--profile", "generic", "--model-source", str(empty)])
    printed = capsys.readouterr().out
    (folder / "learned.yaml").write_text(printed)
    geometry = profile.named("learned", folder).geometry

    # The proxy reshapes an image that is thinner than the model's limit before it prices it.
    sizes = map(geometry.in_range, random_sizes(f"unseen {family}", UNSEEN_SIZES, 3600))
    costs = true_costs(front_end, sizes)
    assert len(costs) >= UNSEEN_SIZES - 3
    assert {size: geometry.tokens(size) for size in costs} == costs

    scheme, probes = yaml.safe_load(printed)["geometry"]["scheme"], re.search(r"(\d+) probes", printed)[1]
    check_coverage(family, f"| {family} | `{scheme}` | {probes} | {len(costs)} of {len(costs)} |")


@pytest.mark.parametrize("family", ["step3"])
@pytest.mark.parametrize("has_scheme", [True, pytest.param(False, marks=pytest.mark.matrix)])
def test_lines_of_text_that_overflow_the_context_keep_their_shape(front_end, has_scheme, proxy_to, monkeypatch):
    """Each costs this model 1,831 tokens as it is, and so does a smaller one of that shape, down to 32 pixels high."""
    monkeypatch.setattr(image_costs, "WAIT_SECONDS", 280)
    if not has_scheme:
        monkeypatch.setattr(candidates, "BY_SCHEME", ())
    proxy = proxy_to(front_end.url, context_length=8192)
    response = proxy.post("/tokenize", json={"model": "model", "messages": [user(*[image(1200, 60)] * 6, "Read.")]})
    assert response.json()["count"] < 8192 - 1024
    sent = re.findall(r"->(\d+)x(\d+)", response.headers["x-vlm-proxy-images"])
    assert sent and all(int(width) >= 512 and 19.5 < int(width) / int(height) < 20.5 for width, height in sent)


def check_coverage(family, row):
    before, table, after = re.fullmatch(r"(?s)(.*\| Exact \|\n[-|:]+\n)(.*?)(\n## .*)", DOCS.read_text()).groups()
    rows = {line.split()[1]: line for line in table.splitlines()}
    if os.environ.get("WRITE_COVERAGE"):
        DOCS.write_text(before + "".join(f"{line}\n" for _, line in sorted((rows | {family: row}).items())) + after)
    else:
        assert rows.get(family) == row
