import pytest

from proxy.core.conversation import Size
from proxy.models import files, profile
from proxy.models.files import ModelFiles
from proxy.models.markers import markers
from tests.support import checkpoints
from tests.support.models import REFERENCE, needs_reference


def chosen(name="", **config):
    return profile.choose(ModelFiles(documents={"config.json": config}), [name], None, {})[0]


def detected(folder):
    return profile.choose(files.read(str(folder)), [], None, {})[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("OpenGVLab/InternVL-Chat-V1-5", "internvl"),
        ("OpenGVLab/InternVL3_5-38B-HF", "internvl-hf"),
        ("/models/my-hf/InternVL3-8B/", "internvl"),
        ("/cache/models--Qwen--Qwen2.5-VL-7B-Instruct/snapshots/cc59", "qwen2.5-vl"),
        ("Qwen/Qwen2-VL-2B-Instruct-AWQ", "qwen2-vl"),
        ("qwen3-vl:8b", "qwen3-vl"),
        ("Qwen/Qwen3.5-35B-A3B", "qwen3.5"),
        ("deepseek-ai/deepseek-vl2-tiny", "deepseek-vl2"),
        ("llava-hf/llava-1.5-13b-hf", "llava-1.5"),
        ("llava-hf/llava-v1.6-34b-hf", "llava-next"),
        ("llava-hf/llama3-llava-next-8b-hf", "llava-next"),
        ("llava-hf/llava-onevision-qwen2-7b-ov-hf", "llava-onevision"),
        ("gemma3:12b", "gemma3"),
        ("google/gemma-3-4b-it", "gemma3"),
        ("google/gemma-4-31B-it", "gemma4"),
        ("mistralai/Pixtral-12B-2409", "pixtral"),
        ("mistralai/Mistral-Small-3.2-24B-Instruct-2506", "mistral3"),
        ("zai-org/GLM-4.5V", "glm-4.1v"),
        ("meta-llama/Llama-4-Maverick-17B-128E", "llama4"),
        ("openbmb/MiniCPM-V-4_5", "minicpm-v"),
        ("microsoft/Phi-3.5-vision-instruct", "phi3-vision"),
        ("llava-hf/LLaVA-NeXT-Video-7B-hf", "generic"),
        ("lmms-lab/LLaVA-OneVision-1.5-8B-Instruct", "generic"),
        ("ibm-granite/granite-vision-3.2-2b", "generic"),
        ("google/gemma-3-1b-it", "generic"),
        ("google/gemma-3n-E4B-it", "generic"),
        ("google/medgemma-4b-it", "generic"),
        ("mistralai/Mistral-Small-24B-Instruct-2501", "generic"),
        ("zai-org/glm-4v-9b", "generic"),
        ("zai-org/GLM-4.5-Air", "generic"),
        ("tiny-llama-4b", "generic"),
        ("openbmb/MiniCPM4-8B", "generic"),
        ("microsoft/Phi-3.5-mini-instruct", "generic"),
        ("deepseek-ai/DeepSeek-OCR", "generic"),
        ("Qwen/Qwen3-8B", "generic"),
        ("qwen3_8b", "generic"),
        ("InternRobotics/InternVLA-M1", "generic"),
    ],
)
def test_a_family_is_told_by_name_when_there_are_no_files(name, expected):
    assert chosen(name).name == expected


def test_the_files_outrank_the_name():
    assert chosen("Qwen2-VL-tuned", model_type="qwen2_5_vl").name == "qwen2.5-vl"
    assert chosen("Qwen2-VL-tuned", model_type="novel").is_generic
    assert chosen(model_type="deepseek_vl_v2", architectures=["DeepseekOCRForCausalLM"]).is_generic


@pytest.mark.parametrize(
    ("backbone", "end"), [("internlm2", "<|im_end|>"), ("phi3", "<|end|>"), ("gpt_oss", "<|return|>")]
)
def test_the_backbone_decides_the_end_of_turn(backbone, end):
    assert chosen(model_type="internvl_chat", llm_config={"model_type": backbone}).turns.stops[0] == end


def test_without_files_the_name_tells_the_backbone():
    assert chosen("OpenGVLab/InternVL2-4B").turns.stops[0] == "<|end|>"
    assert chosen("OpenGVLab/InternVL2-40B").turns.stops[0] == "<|im_end|>"


def test_geometry_comes_from_the_files_and_processor_arguments_win():
    found = ModelFiles(documents={"config.json": {"model_type": "internvl_chat", "max_dynamic_patch": 6}})
    costs = [
        profile.choose(found, [], None, kwargs)[0].geometry.tokens(Size(480, 360))
        for kwargs in ({}, {"max_dynamic_patch": 1})
    ]
    assert costs == [1794, 258]


def test_real_checkpoints_are_detected_or_declared_unknown(tmp_path):
    assert len(checkpoints.FAMILIES) > 30
    for model, family in checkpoints.FAMILIES.items():
        assert detected(checkpoints.write_configs(model, tmp_path)).name == family, model
        assert chosen(model).name == family, model


@needs_reference
def test_the_recorded_settings_give_the_same_profile_as_the_real_files(tmp_path):
    for model in checkpoints.FAMILIES:
        recorded = checkpoints.write_configs(model, tmp_path)
        assert detected(recorded) == detected(REFERENCE / "model-files" / recorded.name), model


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "llava_next", "vision_config": {"model_type": "siglip_vision_model"}},
        {"model_type": "llava", "vision_config": {"model_type": "siglip_vision_model"}},
        {"model_type": "llava", "architectures": ["LlavaLlamaForCausalLM"]},
        {"model_type": "mistral3", "text_config": {"model_type": "qwen3"}},
        {"model_type": "gemma3_text"},
    ],
)
def test_a_model_that_only_resembles_a_family_is_unknown(config):
    assert chosen("gemma-3-llava-1.5", **config).is_generic


def test_a_numbered_placeholder_gets_the_images_number():
    assert profile.named("phi3-vision").placeholder_for(12) == "<|image_12|>"
    assert profile.named("gemma3").placeholder_for(12) == "<start_of_image>"


@pytest.mark.parametrize("name", sorted(profile.profiles().keys() - {"generic"}))
def test_a_familys_placeholder_is_a_marker_and_its_tokens_are_known(name):
    family = profile.named(name)
    assert any(marker.pattern.fullmatch(family.placeholder_for(1)) for marker in markers())
    for token in (family.placeholder_for(1), family.pad):
        assert any(pattern.search(token) for pattern in family.vision_tokens)
    grounding = "<ref></ref><box></box><point><quad><|box_start|><|begin_of_box|><|det|></answer><tool_call|>"
    assert not any(pattern.search(grounding) for pattern in family.vision_tokens)
    assert not any(token in grounding for token in (*family.turns.stops, *family.turns.tokens))


@pytest.mark.parametrize(
    "expanded",
    [
        "<|image><|image|><|image|><image|>",
        "[IMG][IMG][IMG_BREAK][IMG][IMG][IMG_END]",
        "<|image_start|><|patch|><|tile_x_separator|><|patch|><|tile_y_separator|><|image|><|patch|><|image_end|>",
    ],
)
def test_an_expanded_placeholder_is_one_marker(expanded):
    assert next(filter(None, (marker.pattern.match(expanded) for marker in markers())))[0] == expanded
