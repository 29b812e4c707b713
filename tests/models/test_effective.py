"""What the vision encoder gets of an image, against the pixels that transformers' processors put out."""

from importlib import import_module

import numpy as np
import pytest
from PIL import Image

from proxy.core.conversation import Size
from proxy.models import profile

SIZES = [Size(400, 4500), Size(1275, 1650), Size(300, 200)]


def processed(model, name, image, **options):
    module = import_module(f"transformers.models.{model}.image_processing_pil_{model}")
    processor = getattr(module, f"{name}ImageProcessorPil")(do_normalize=False, do_rescale=False, **options)
    return np.asarray(processor(image)["pixel_values"])


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize(
    ("family", "model", "name", "options", "overview"),
    [
        ("gemma3", "gemma3", "Gemma3", {"size": {"height": 896, "width": 896}}, 0),
        ("qwen2.5-vl", "qwen2_vl", "Qwen2VL", {"temporal_patch_size": 1, "min_pixels": 3136, "max_pixels": 10**7}, 0),
        ("pixtral", "pixtral", "Pixtral", {}, 0),
        ("gemma4", "gemma4", "Gemma4", {}, 0),
        ("llava-onevision", "llava_onevision", "LlavaOnevision", {}, 384**2),
    ],
)
def test_the_effective_size_has_as_many_pixels_as_the_processor_keeps(family, model, name, options, overview, size):
    kept = np.count_nonzero(processed(model, name, Image.new("RGB", size, "white"), **options)) / 3 - overview
    assert profile.named(family).geometry.effective(size).area == pytest.approx(kept, rel=0.01)


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_the_crop_is_what_the_processor_keeps(size):
    image = Image.new("RGB", size)
    image.paste("white", profile.named("llava-1.5").geometry.crop(size))
    pixels = processed("clip", "CLIP", image, size={"shortest_edge": 336}, crop_size=336)
    assert pixels.mean() > 250
    assert np.count_nonzero(np.asarray(image)[..., 0]) == min(size) ** 2
