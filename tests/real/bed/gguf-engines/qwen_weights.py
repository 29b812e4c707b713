"""Copies the bed's weightless Qwen2.5-VL from one folder to another, with all that llama.cpp's converter needs.

The weights are random, so the model's words mean nothing. The engines size its images as they do the real model's.
"""

import json
import shutil
import sys
from pathlib import Path

import torch
from transformers import AutoConfig, Qwen2_5_VLForConditionalGeneration

folder = Path(shutil.copytree(sys.argv[1], sys.argv[2], dirs_exist_ok=True))


def read(name):
    return json.loads((folder / name).read_text())


def extend(name, **values):
    (folder / name).write_text(json.dumps(read(name) | values))


# llama.cpp needs blocks with windowed attention between those with full attention.
vision = {"depth": 4, "fullatt_block_indexes": [1, 3], "patch_size": 14, "window_size": 112, "in_chans": 3}
extend(
    "config.json", vision_config=read("config.json")["vision_config"] | vision, tie_word_embeddings=True, rope_theta=1e6
)
extend("preprocessor_config.json", image_mean=[0.5] * 3, image_std=[0.5] * 3)
extend("tokenizer_config.json", chat_template=(folder / "chat_template.jinja").read_text())

config = (folder / "config.json").read_text()
torch.manual_seed(0)
Qwen2_5_VLForConditionalGeneration(AutoConfig.from_pretrained(folder)).save_pretrained(folder)
(folder / "config.json").write_text(config)  # The converter reads the layout of an older transformers.
