"""Our counts against transformers' own arithmetic, on random sizes. tests/real/test_token_counts.py has vLLM's.

Each reference gives the features or the grid; the wrappers around them are added here.
"""

from importlib import import_module

import numpy as np
import pytest

from proxy.models import profile
from proxy.models.files import ModelFiles
from tests.models.sizes import random_sizes

SIZES = 1500


def pil(model):
    return import_module(f"transformers.models.{model}.image_processing_pil_{model}")


def blank(width, height):
    return np.broadcast_to(np.uint8(0), (3, height, width))


def qwen(patch, least, most):
    images = pil("qwen2_vl").Qwen2VLImageProcessorPil(patch_size=patch, min_pixels=least, max_pixels=most)
    return lambda width, height: images.get_number_of_image_patches(height, width, {}) // 4 + 2


def glm():
    images = pil("glm4v").Glm4vImageProcessorPil(size={"shortest_edge": 12544, "longest_edge": 9633792})
    return lambda width, height: images.get_number_of_image_patches(height, width, {}) // 4 + 2


def internvl(most):
    images = pil("got_ocr2").GotOcr2ImageProcessorPil(
        size={"height": 448, "width": 448}, crop_to_patches=True, max_patches=most
    )
    return lambda width, height: 256 * images.get_number_of_image_patches(height, width, {}) + 2


def smolvlm():
    images = pil("idefics3").Idefics3ImageProcessorPil(
        size={"longest_edge": 2048}, max_image_size={"longest_edge": 512}
    )

    def count(width, height):
        views, rows, _ = images.get_number_of_image_patches(height, width, {})
        return 66 * views + rows + 1

    return count


def llava(model, name, tile, **settings):
    kind = getattr(import_module(f"transformers.models.{model}.processing_{model}"), f"{name}Processor")
    processor = object.__new__(kind)  # its constructor wants a tokenizer and torch, and its arithmetic does not
    vars(processor).update(settings, image_processor=getattr(pil(model), f"{name}ImageProcessorPil")())
    return lambda width, height: processor._get_number_of_features(height, width, tile, tile)


def gemma3():
    images = pil("gemma3").Gemma3ImageProcessorPil()

    def count(width, height):
        crops = len(images.pan_and_scan(blank(width, height), 256, 4, 1.2))
        return 260 * (1 + crops) + (crops and 16 + crops)

    return count


def gemma4(quota):
    resized = pil("gemma4").get_aspect_ratio_preserving_size
    return lambda width, height: np.prod(resized(height, width, 16, 9 * quota, 3)) // 48**2 + 2


def pixtral(long_side, cell):
    resized = pil("pixtral").get_resize_output_image_size

    def count(width, height):
        rows, columns = (side // cell for side in resized(blank(width, height), long_side, cell, "channels_first"))
        return rows * (columns + 1) if rows and columns else None

    return count


def minicpm(mode, cell):
    images = pil("minicpmv4_6").MiniCPMV4_6ImageProcessorPil()

    def count(width, height):
        if max(width, height) > 200 * min(width, height):
            return None  # vLLM's own rule
        grid = images.get_sliced_grid((height, width), 9, 448)
        tokens = np.prod(images.find_best_resize((height, width), 448, 14, mode, not grid)) // cell**2 + 5
        if grid:
            sliced = images.get_refine_size((height, width), grid, 448, 14, mode, True)
            tokens += np.prod(sliced) // cell**2 + 2 * np.prod(grid) + grid[0] - 1
        return tokens

    return count


CASES = [
    ("qwen2-vl", {}, lambda: qwen(14, 3136, 12845056)),
    ("qwen2.5-vl", {}, lambda: qwen(14, 3136, 12845056)),
    ("qwen2.5-vl", {"max_pixels": 1003520}, lambda: qwen(14, 3136, 1003520)),
    ("qwen3-vl", {}, lambda: qwen(16, 65536, 16777216)),
    ("qwen3.5", {}, lambda: qwen(16, 65536, 16777216)),
    ("glm-4.1v", {}, glm),
    ("internvl-hf", {}, lambda: internvl(12)),
    ("internvl-hf", {"max_patches": 24}, lambda: internvl(24)),
    ("smolvlm", {}, smolvlm),
    ("llava-next", {}, lambda: llava("llava_next", "LlavaNext", 336, patch_size=14, num_additional_image_tokens=0)),
    (
        "llava-onevision",
        {},
        lambda: llava(
            "llava_onevision", "LlavaOnevision", 384, num_image_tokens=729, vision_aspect_ratio="anyres_max_9"
        ),
    ),
    ("gemma3", {"do_pan_and_scan": True}, gemma3),
    ("gemma4", {}, lambda: gemma4(280)),
    ("gemma4", {"max_soft_tokens": 70}, lambda: gemma4(70)),
    ("pixtral", {}, lambda: pixtral(1024, 16)),
    ("mistral3", {}, lambda: pixtral(1540, 28)),
    ("minicpm-v-4.6", {}, lambda: minicpm("16x", 56)),
    ("minicpm-v-4.6", {"downsample_mode": "4x"}, lambda: minicpm("4x", 28)),
]


@pytest.mark.parametrize(("family", "options", "reference"), CASES, ids=[case[0] for case in CASES])
def test_an_image_costs_what_transformers_computes(family, options, reference):
    geometry, count = profile.choose(ModelFiles(), [], family, options)[0].geometry, reference()
    for size in random_sizes(f"{family}{options}", SIZES, 9000):
        try:
            expected = count(*size)
        except ValueError:
            expected = None
        assert geometry.tokens(size) == expected, size
