"""Model folders without weights, for which vLLM's own processors run."""

import json
import os
import shutil
import string
import subprocess
from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from proxy.models import files
from tests.support.models import REFERENCE

HERE = Path(__file__).parent
HOME = Path(os.environ.get("ENGINES_HOME") or Path.home() / ".cache" / "vlm-proxy-engines")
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


def write_tokenizer(folder, special, named):
    """A tokenizer of single characters. `special` has tokens with their ids, and `named` has tokens by their role."""
    named = dict(named)
    by_id = {i: token for token, i in special.items()}
    plain = dict.fromkeys([*named.values(), *string.printable, *("\n" * run for run in (2, 3, 4))])
    spare = (token for token in plain if token not in special)
    vocabulary = {by_id.get(i) or next(spare, f"spare{i}"): i for i in range(max(by_id) + len(plain) + 1)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "?"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Split(Regex(r"\n+|."), "isolated"), decoders.Fuse()
    tokenizer.add_special_tokens([*special, *named.values()])
    tokenizer.save(str(folder / "tokenizer.json"))

    usual = {key: named.pop(key) for key in ("bos_token", "eos_token", "pad_token", "unk_token") if key in named}
    settings = {"tokenizer_class": "TokenizersBackend", "extra_special_tokens": named, **usual}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def completed(family, folder):
    """A checkpoint's files, with a tokenizer of single characters that has its special tokens at their ids."""
    source = REFERENCE / "model-files" / FROM_THE_HUB[family]
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*token*"), copy_function=shutil.copyfile)
    found = files.read(str(source))
    special = {token: i for token, i in found.added_tokens.items() if token.strip()} | UNLISTED_IDS.get(family, {})
    extra = found.documents.get("tokenizer_config.json", {}).get("extra_special_tokens")
    named = {"eos_token": "</s>", "pad_token": "<pad>"} | found.named_tokens | (extra if type(extra) is dict else {})

    write_tokenizer(folder, special, named)
    written = {
        "config.json": {key: value for key, value in found.config.items() if key != "quantization_config"},
        **(processor_files(found.config) if len(found.image_settings) == 1 else {}),
    }
    for name, content in written.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def of_the_bed(name):
    subprocess.run([HERE / "bed" / "run", "install"], check=True)
    checksum = subprocess.check_output(["cksum", HERE / "bed" / "make_models.py"], text=True).split()[0]
    return HOME / f"models-{checksum}" / name


def engines_environment():
    environment = os.environ | QUIET | {"PYTHONPATH": str(HERE / "bed" / "plugin"), "OMP_NUM_THREADS": "1"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return environment
