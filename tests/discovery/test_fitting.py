"""Fitting to engines that are only a formula. tests/real/test_learning.py does it for every family on vLLM."""

import pytest

from proxy.core.conversation import Size
from proxy.discovery.learning import candidates
from proxy.discovery.learning.clues import Clues
from proxy.models import profile
from tests.discovery.oracles import learned
from tests.models.measured_families import GEOMETRIES
from tests.models.sizes import random_sizes


def shipped(name, **changes):
    return profile.named(name).geometry.changed(changes)


IN_LLAMA_CPP = {"rounds_as_c": True, "keeps_a_cell": True, "min_pixels": 8 * 784, "max_pixels": 4096 * 784}
TRUTHS = {
    **{name: shipped(name) for name in ("gemma3", "gemma4", "pixtral", "smolvlm", "phi3-vision", "minicpm-v")},
    **{name: shipped(name) for name in ("qwen2.5-vl", "kimi-vl")},
    **{name: GEOMETRIES[name] for name in ("step3", "lfm2-vl")},
    "llama.cpp": shipped("qwen2.5-vl", **IN_LLAMA_CPP),
    "pan and scan": shipped("gemma3", cropping=True),
    "untiled in company": GEOMETRIES["deepseek-ocr"].changed({"untiled_from": 2}),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_a_fit_is_exact_on_other_sizes_and_numbers_of_images(name):
    truth = TRUTHS[name]
    fitted, _ = learned(truth.tokens)
    cases = [(truth.in_range(size), images) for size in random_sizes(name, 150, 5000) for images in (1, 3)]
    assert [fitted.tokens(*case) for case in cases] == [truth.tokens(*case) for case in cases]


def test_a_tile_size_that_only_the_steps_give_away_is_rejected_until_the_files_name_it(monkeypatch):
    monkeypatch.setattr(candidates, "BY_SCHEME", (candidates.tiles,))
    truth = shipped("internvl", tile=450)
    assert learned(truth.tokens)[0] is None
    assert learned(truth.tokens, clues=Clues(sides=(450,)))[0].tile == 450


def test_one_token_too_many_on_one_probe_is_no_fit():
    truth = shipped("pixtral")
    assert learned(lambda size, _: truth.tokens(size) + (size == Size(595, 842)))[0] is None


def test_probes_that_generate_are_of_everyday_sizes_and_find_the_costs_that_fit_the_context():
    truth = shipped("qwen2.5-vl")
    fitted, survey = learned(truth.tokens, generates=True, context=2000)
    assert survey.too_long
    assert all(size.area < 3.2e6 and min(size) >= 32 and max(size) <= 21 * min(size) for size in survey.asked)
    assert fitted.tokens(Size(1234, 987)) == truth.tokens(Size(1234, 987))


@pytest.mark.parametrize("context", [2048, 4096, 32768])
@pytest.mark.parametrize(
    "truth",
    [
        shipped("qwen2.5-vl", **IN_LLAMA_CPP),
        shipped("qwen2.5-vl", **IN_LLAMA_CPP | {"min_pixels": 1024 * 784}),
        shipped("qwen2.5-vl", patch=16, rounds_as_c=True, min_pixels=1024 * 1024, max_pixels=4096 * 1024),
        shipped("qwen2.5-vl", max_pixels=1280 * 784),
    ],
    ids=["imported", "Ollama 0.30", "Qwen3-VL on Ollama 0.30", "Ollama's own runner"],
)
def test_a_dozen_costly_probes_find_the_cells_of_the_sizes_that_fit(truth, context):
    fitted, survey = learned(truth.tokens, generates=True, context=context, is_costly=True)
    sizes = [size for size in random_sizes("costly", 300, 1700) if min(size) >= 112 and truth.tokens(size) < context]
    assert len(survey.asked) <= 13
    assert [fitted.seen(size) for size in sizes] == [truth.seen(size) for size in sizes]


def test_a_flat_cost_takes_eight_replies_and_the_resolution_from_the_files():
    fitted, survey = learned(lambda *_: 69, generates=True, clues=Clues(sides=(512,)))
    assert (len(survey.asked), fitted.tokens(Size(9, 999)), fitted.effective(Size(999, 999))) == (8, 69, (512, 512))
