"""Our counts against the prompts that vLLM's own processors build from real pixels, on random sizes."""

import json
import os
import subprocess

import pytest

from proxy.models import files, profile
from tests.models.sizes import random_sizes
from tests.real import stand_in_models
from tests.real.model_folders import FROM_THE_BED, FROM_THE_HUB, HERE, HOME, completed, engines_environment, of_the_bed
from tests.real.stand_in_models import PROFILED
from tests.support.models import REFERENCE, needs_reference

SEED = os.environ.get("DIFFERENTIAL_SEED", "1")
SIZES = int(os.environ.get("DIFFERENTIAL_SIZES", "60"))  # with default settings; a fifth as many for each variant
VARIANTS = {  # processor arguments, and images in the prompt
    "internvl": [({"max_dynamic_patch": 5}, 1)],
    "internvl-hf": [({"max_patches": 5}, 1)],
    "deepseek-vl2": [({}, 2), ({}, 3)],
    "smolvlm": [({"size": {"longest_edge": 1536}}, 1)],
    "qwen2.5-vl": [({"max_pixels": 500000}, 1), ({"images_kwargs": {"max_pixels": 300000}}, 1)],
    "llava-onevision": [({}, 2)],
    "gemma4": [({"max_soft_tokens": 560}, 1)],
    "pixtral": [({"size": {"longest_edge": 512}}, 1)],
    "mistral3": [({"size": {"longest_edge": 700}}, 1)],
    "glm-4.1v": [({"size": {"shortest_edge": 100000, "longest_edge": 1000000}}, 1)],
    "llama4": [({"max_patches": 6}, 1), ({"resize_to_max_canvas": True}, 1)],
    "minicpm-v-4.6": [({"max_slice_nums": 4}, 1), ({"downsample_mode": "4x"}, 1)],
    "unlimited-ocr": [({}, 2)],
    "unlimited-ocr-2": [({}, 2)],
}
PROFILE_OF = {"gemma4-12b": "gemma4", "minicpm-v-4.7": "minicpm-v-4.6"}


@pytest.fixture(scope="module")
def measured(request, tmp_path_factory):
    """Jobs and answers for the selected families, from one process, since vLLM is slow to import."""
    subprocess.run([HERE / "bed" / "run", "install"], check=True)
    root, jobs = tmp_path_factory.mktemp("differential"), {}
    for family in (item.callspec.params["family"] for item in request.session.items if item.path == request.path):
        if family in FROM_THE_BED:
            folder = of_the_bed(FROM_THE_BED[family])
        elif family in PROFILED:
            folder = stand_in_models.write(family, root / family)
        elif REFERENCE.is_dir():
            folder = completed(family, root / family)
        else:
            continue
        runs = [({}, 1, SIZES), *((*variant, max(1, SIZES // 5)) for variant in VARIANTS.get(family, []))]
        jobs[family] = {
            "folder": str(folder),
            "placeholder": profile.named(PROFILE_OF.get(family, family)).placeholder,
            "runs": [
                (options, n, random_sizes(f"{SEED}{family}{options}{n}", count, 3000)) for options, n, count in runs
            ],
            "own_code": family == "internvl",  # the only code in that folder is make_models.py's
        }
    (root / "jobs.json").write_text(json.dumps(jobs))
    command = [HOME / "env" / "bin" / "python", HERE / "count_tokens.py", root / "jobs.json", root / "answers.json"]
    subprocess.run(command, env=engines_environment(), check=True, timeout=3600)
    return jobs, json.loads((root / "answers.json").read_text())


@pytest.mark.parametrize(
    "family",
    [
        *FROM_THE_BED,
        *(pytest.param(family, marks=needs_reference) for family in FROM_THE_HUB),
        *(pytest.param(family, marks=pytest.mark.matrix) for family in PROFILED),
    ],
)
def test_an_image_costs_what_vllm_makes_of_it(measured, family):
    job, answers = (by_family[family] for by_family in measured)
    assert isinstance(answers, list), answers
    for (options, images, sizes), lengths in zip(job["runs"], answers, strict=True):
        chosen, _ = profile.choose(files.read(job["folder"]), [family] if family in PROFILED else [], None, options)
        assert chosen.name == PROFILE_OF.get(family, family)
        costs = {size: chosen.geometry.tokens(size, images) for size in sizes}
        ours = {size: cost and cost * images for size, cost in costs.items()}
        assert ours == dict(zip(sizes, lengths, strict=True)), options
