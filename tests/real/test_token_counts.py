"""Our counts against the prompts that vLLM's own processors build from real pixels, on random sizes."""

import json
import os
import shutil
import string
import subprocess
from pathlib import Path

import pytest
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from proxy.models import files, profile
from tests.models.sizes import random_sizes
from tests.support.models import REFERENCE, needs_reference

HERE = Path(__file__).parent
HOME = Path(os.environ.get("ENGINES_HOME") or Path.home() / ".cache" / "vlm-proxy-engines")
SEED = os.environ.get("DIFFERENTIAL_SEED", "1")
SIZES = int(os.environ.get("DIFFERENTIAL_SIZES", "60"))  # with default settings; a fifth as many for each variant
QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}

FROM_THE_BED = {"internvl": "internvl", "internvl-hf": "internvl_hf", "deepseek-vl2": "deepseek", "smolvlm": "runaway"}
FROM_THE_HUB = {
    "qwen2-vl": "Qwen--Qwen2-VL-2B-Instruct",
    "qwen2.5-vl": "Qwen--Qwen2.5-VL-7B-Instruct",
    "qwen3-vl": "Qwen--Qwen3-VL-4B-Instruct",
    "qwen3.5": "Qwen--Qwen3.5-0.8B",
    "llava-1.5": "llava-hf--llava-1.5-7b-hf",
    "llava-next": "llava-hf--llava-v1.6-mistral-7b-hf",
    "llava-onevision": "llava-hf--llava-onevision-qwen2-0.5b-ov-hf",
    "gemma3": "google--gemma-3-4b-it",
    "gemma4": "google--gemma-4-E2B-it",
    "pixtral": "mistral-community--pixtral-12b",
    "mistral3": "nm-testing--Mistral-Small-3.1-24B-Instruct-2503-FP8-dynamic",
    "glm-4.1v": "zai-org--GLM-4.1V-9B-Thinking",
    "llama4": "meta-llama--Llama-4-Scout-17B-16E-Instruct",
    "minicpm-v-4.6": "openbmb--MiniCPM-V-4.6",
}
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
}
_MISTRAL_IDS = {"[IMG]": 10, "[IMG_BREAK]": 12, "[IMG_END]": 13}
UNLISTED_IDS = {  # that the files at hand do not give
    "llava-next": {"<image>": 32000},
    "llava-onevision": {"<image>": 151646, "<video>": 151647},
    "gemma4": {"<|image>": 255999, "<|image|>": 258880, "<image|>": 258882, "<|video|>": 258884},
    "pixtral": _MISTRAL_IDS,
    "mistral3": _MISTRAL_IDS,
    "llama4": {
        "<|image_start|>": 200080,
        "<|image_end|>": 200081,
        "<|tile_x_separator|>": 200084,
        "<|tile_y_separator|>": 200085,
        "<|image|>": 200090,
        "<|patch|>": 200092,
    },
    "minicpm-v-4.6": {"<|image_pad|>": 248056, "<|video_pad|>": 248057},
}


def processor_files(config):
    """For checkpoints of which only config.json is at hand: what it implies for the processor."""
    vision = config["vision_config"]
    side, patch = vision["image_size"], vision["patch_size"]
    square, grid = {"height": side, "width": side}, {"image_grid_pinpoints": config.get("image_grid_pinpoints")}
    features = {"vision_feature_select_strategy": config.get("vision_feature_select_strategy")}
    pixtral = (
        "Pixtral",
        {"size": {"longest_edge": side}, "patch_size": patch},
        {"patch_size": patch, "spatial_merge_size": config.get("spatial_merge_size", 1)},
    )
    kind, images, processor = {
        "llava": pixtral,
        "mistral3": pixtral,
        "llama4": ("Llama4", {"size": square}, {}),
        "llava_next": (
            "LlavaNext",
            {"size": {"shortest_edge": side}, "crop_size": square, **grid},
            {"patch_size": patch, "num_additional_image_tokens": 1, **features},
        ),
        "llava_onevision": (
            "LlavaOnevision",
            {"size": square, **grid},
            {"num_image_tokens": (side // patch) ** 2, **features},
        ),
    }[config["model_type"]]
    return {
        "preprocessor_config.json": {"image_processor_type": f"{kind}ImageProcessor", **images},
        "processor_config.json": {"processor_class": f"{kind}Processor", **processor},
    }


def completed(family, folder):
    """A checkpoint's files, with a tokenizer of single characters that has its special tokens at their ids."""
    source = REFERENCE / "model-files" / FROM_THE_HUB[family]
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*token*"), copy_function=shutil.copyfile)
    found = files.read(str(source))
    special = {token: i for token, i in found.added_tokens.items() if token.strip()} | UNLISTED_IDS.get(family, {})
    extra = found.documents.get("tokenizer_config.json", {}).get("extra_special_tokens")
    named = {"eos_token": "</s>", "pad_token": "<pad>"} | found.named_tokens | (extra if type(extra) is dict else {})

    by_id = {i: token for token, i in special.items()}
    plain = dict.fromkeys([*named.values(), *string.printable, *("\n" * run for run in (2, 3, 4))])
    spare = (token for token in plain if token not in special)
    vocabulary = {by_id.get(i) or next(spare, f"spare{i}"): i for i in range(max(by_id) + len(plain) + 1)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "?"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Split(Regex(r"\n+|."), "isolated"), decoders.Fuse()
    tokenizer.add_special_tokens([*special, *named.values()])
    tokenizer.save(str(folder / "tokenizer.json"))

    usual = {key: named.pop(key) for key in ("bos_token", "eos_token", "pad_token", "unk_token") if key in named}
    written = {
        "config.json": {key: value for key, value in found.config.items() if key != "quantization_config"},
        "tokenizer_config.json": {"tokenizer_class": "TokenizersBackend", "extra_special_tokens": named, **usual},
        **(processor_files(found.config) if len(found.image_settings) == 1 else {}),
    }
    for name, content in written.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.fixture(scope="module")
def measured(request, tmp_path_factory):
    """Jobs and answers for the selected families, from one process, since vLLM is slow to import."""
    subprocess.run([HERE / "bed" / "run", "install"], check=True)
    checksum = subprocess.check_output(["cksum", HERE / "bed" / "make_models.py"], text=True).split()[0]
    root, jobs = tmp_path_factory.mktemp("differential"), {}
    for family in (item.callspec.params["family"] for item in request.session.items if item.path == request.path):
        if family in FROM_THE_BED:
            folder = HOME / f"models-{checksum}" / FROM_THE_BED[family]
        elif REFERENCE.is_dir():
            folder = completed(family, root / family)
        else:
            continue
        runs = [({}, 1, SIZES), *((*variant, max(1, SIZES // 5)) for variant in VARIANTS.get(family, []))]
        jobs[family] = {
            "folder": str(folder),
            "placeholder": profile.named(family).placeholder,
            "runs": [
                (options, n, random_sizes(f"{SEED}{family}{options}{n}", count, 3000)) for options, n, count in runs
            ],
            "own_code": family == "internvl",  # the only code in that folder is make_models.py's
        }
    (root / "jobs.json").write_text(json.dumps(jobs))
    environment = os.environ | QUIET | {"PYTHONPATH": str(HERE / "bed" / "plugin"), "OMP_NUM_THREADS": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [HOME / "env" / "bin" / "python", HERE / "count_tokens.py", root / "jobs.json", root / "answers.json"]
    subprocess.run(command, env=environment, check=True, timeout=3600)
    return jobs, json.loads((root / "answers.json").read_text())


@pytest.mark.parametrize(
    "family", [*FROM_THE_BED, *(pytest.param(family, marks=needs_reference) for family in FROM_THE_HUB)]
)
def test_an_image_costs_what_vllm_makes_of_it(measured, family):
    job, answers = (by_family[family] for by_family in measured)
    assert isinstance(answers, list), answers
    for (options, images, sizes), lengths in zip(job["runs"], answers, strict=True):
        chosen, _ = profile.choose(files.read(job["folder"]), [], None, options)
        assert chosen.name == family
        costs = {size: chosen.geometry.tokens(size, images) for size in sizes}
        ours = {size: cost and cost * images for size, cost in costs.items()}
        assert ours == dict(zip(sizes, lengths, strict=True)), options
