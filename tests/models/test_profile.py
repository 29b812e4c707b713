import pytest

from proxy.core.conversation import Size
from proxy.models import files, profile
from proxy.models.files import ModelFiles
from proxy.models.markers import markers
from tests.support import checkpoints
from tests.support.models import REFERENCE, needs_reference
from tests.support.requests import image, user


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
        ("google/gemma-3n-E4B-it", "gemma3n"),
        ("openbmb/MiniCPM-V-4.7-1B", "minicpm-v-4.6"),
        ("stepfun-ai/Step-3.7-Flash", "step3.7"),
        ("stepfun-ai/Step-3.5-Flash", "generic"),
        ("moonshotai/Kimi-K3", "kimi-k3"),
        ("zai-org/GLM-5.3-Flash", "glm-5-next"),
        ("zai-org/GLM-5.2", "generic"),
        ("MiniMaxAI/MiniMax-M3", "minimax-m3"),
        ("MiniMaxAI/MiniMax-M2", "generic"),
        ("nvidia/Nemotron-3-Nano-Omni-30B-A3B-Reasoning-BF16", "nemotron-omni"),
        ("nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", "generic"),
        ("allenai/Molmo2-8B", "molmo2"),
        ("allenai/Molmo-7B-D-0924", "generic"),
        ("baidu/Unlimited-OCR", "unlimited-ocr"),
        ("/models/Qianfan-OCR-Q8_0.gguf", "qianfan-ocr"),
        ("/models/dots.mocr-Q8_0.gguf", "dots-mocr"),
        ("hf.co/unsloth/Nanonets-OCR-s-GGUF:Q4_K_M", "nanonets-ocr"),
        ("/models/RolmOCR.Q4_K_M.gguf", "rolmocr"),
        ("google/medgemma-4b-it", "generic"),
        ("mistralai/Mistral-Small-24B-Instruct-2501", "generic"),
        ("zai-org/glm-4v-9b", "generic"),
        ("zai-org/GLM-4.5-Air", "generic"),
        ("tiny-llama-4b", "generic"),
        ("openbmb/MiniCPM4-8B", "generic"),
        ("microsoft/Phi-3.5-mini-instruct", "generic"),
        ("deepseek-ai/DeepSeek-OCR", "deepseek-ocr"),
        ("deepseek-ocr:3b", "deepseek-ocr"),
        ("deepseek-ai/DeepSeek-OCR-2", "deepseek-ocr-2"),
        ("PaddlePaddle/PaddleOCR-VL-1.5", "paddleocr-vl"),
        ("zai-org/GLM-OCR", "glm-ocr"),
        ("rednote-hilab/dots.ocr", "dots-ocr"),
        ("tencent/HunyuanOCR", "hunyuan-ocr"),
        ("lightonai/LightOnOCR-2-1B", "lightonocr"),
        ("moonshotai/Kimi-VL-A3B-Thinking", "kimi-vl"),
        ("moonshotai/Kimi-K2.5", "kimi-k2.5"),
        ("moonshotai/Kimi-K2-Instruct", "generic"),
        ("Qwen/Qwen2.5-Omni-7B", "qwen2.5-omni"),
        ("Qwen/Qwen3-Omni-30B-A3B-Instruct", "qwen3-omni"),
        ("xlangai/OpenCUA-7B", "opencua"),
        ("opendatalab/MinerU2.0-2505-0.9B", "generic"),
        ("ui-tars", "generic"),
        ("Hcompany/Holo2-8B", "generic"),
        ("microsoft/Fara1.5-9B", "generic"),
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


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"model_type": "deepseek_vl_v2"}, "deepseek-vl2"),
        ({"model_type": "deepseek_vl_v2", "architectures": ["DeepseekOCRForCausalLM"]}, "deepseek-ocr"),
        ({"model_type": "deepseek_vl_v2", "architectures": ["DeepseekOCR2ForCausalLM"]}, "deepseek-ocr-2"),
        ({"model_type": "mistral3", "text_config": {"model_type": "mistral"}}, "mistral3"),
        ({"model_type": "mistral3", "text_config": {"model_type": "qwen3"}}, "lightonocr"),
        ({"model_type": "gemma4_unified"}, "gemma4"),
        ({"model_type": "minicpmv4_7"}, "minicpm-v-4.6"),
    ],
)
def test_families_of_one_model_type_are_told_apart_by_their_config(config, expected):
    assert chosen("served", **config).name == expected


@pytest.mark.parametrize(
    ("name", "model_type", "expected", "coordinates", "base"),
    [
        ("opendatalab/MinerU2.5-2509-1.2B", "qwen2_vl", "mineru", "relative", "qwen2-vl"),
        ("allenai/olmOCR-7B-0225-preview", "qwen2_vl", "olmocr", "none", "qwen2-vl"),
        ("allenai/olmOCR-2-7B-1025-FP8", "qwen2_5_vl", "olmocr", "none", "qwen2.5-vl"),
        ("ByteDance-Seed/UI-TARS-7B-DPO", "qwen2_vl", "ui-tars", "relative", "qwen2-vl"),
        ("ByteDance-Seed/UI-TARS-1.5-7B", "qwen2_5_vl", "ui-tars-1.5", "pixels", "qwen2.5-vl"),
        ("/cache/models--Hcompany--Holo1.5-7B/snapshots/cc59", "qwen2_5_vl", "holo1", "pixels", "qwen2.5-vl"),
        ("microsoft/Fara-7B", "qwen2_5_vl", "fara", "pixels", "qwen2.5-vl"),
        ("ibm-granite/granite-docling-258M", "idefics3", "granite-docling", "relative", "smolvlm"),
        ("baidu/Qianfan-OCR", "internvl_chat", "qianfan-ocr", "relative", "internvl"),
        ("baidu/Unlimited-OCR-2", "unlimited-ocr", "unlimited-ocr-2", "relative", "unlimited-ocr"),
        ("nanonets/Nanonets-OCR2-3B", "qwen2_5_vl", "nanonets-ocr", "none", "qwen2.5-vl"),
        ("reducto/RolmOCR", "qwen2_5_vl", "rolmocr", "none", "qwen2.5-vl"),
        ("rednote-hilab/dots.mocr", "dots_ocr", "dots-mocr", "pixels", "dots-ocr"),
    ],
)
def test_a_fine_tune_is_told_by_its_name_and_takes_no_other_model(name, model_type, expected, coordinates, base):
    for found in (chosen(name), chosen(name, model_type=model_type)):
        assert (found.name, found.coordinates) == (expected, coordinates)
    assert chosen("served", model_type=model_type).name == base
    assert chosen(f"/data/{name.split('/snapshots')[0]}/other", model_type=model_type).name == base
    assert chosen(name, model_type="qwen3_vl").name == "qwen3-vl"


def test_a_model_that_writes_boxes_has_its_own_format_for_the_same_prompt():
    prompts = [chosen(f"lightonai/LightOnOCR-2-1B{variant}").page_prompts for variant in ("", "-bbox-soup")]
    assert prompts == [{"": "text"}, {"": "boxes"}]


def test_a_profiles_page_prompts_replace_those_of_its_parent():
    assert profile.named("unlimited-ocr").page_prompts.keys().isdisjoint(profile.named("deepseek-ocr").page_prompts)


def test_a_model_that_reads_pages_has_a_page_prompt_unless_its_maker_gives_no_short_one():
    without = {name for name, family in profile.profiles().items() if family.split and not family.page_prompts}
    assert without == {"mineru", "nanonets-ocr", "olmocr"}


def test_a_base_model_that_is_served_under_a_fine_tunes_name_keeps_its_profile():
    found = ModelFiles(documents={"config.json": {"model_type": "qwen2_5_vl"}})
    for source, expected in [("Qwen/Qwen2.5-VL-7B-Instruct", "qwen2.5-vl"), ("/model", "olmocr")]:
        assert profile.choose(found, [source, "olmocr"], None, {})[0].name == expected


def test_a_fine_tune_is_told_by_its_vocabulary_whatever_its_name(sanitizer_for):
    plans = [sanitizer_for(folder).chat(user("Hi")).call.plan for folder in ("docling", "smolvlm")]
    assert [plan.model.profile.name for plan in plans] == ["granite-docling", "smolvlm"]


@needs_reference
@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("deepseek-ai--DeepSeek-OCR", "deepseek-ocr"),
        ("deepseek-ai--DeepSeek-OCR-2", "deepseek-ocr-2"),
        ("ibm-granite--granite-docling-258M", "granite-docling"),
        ("lightonai--LightOnOCR-1B-1025", "lightonocr"),
        ("lightonai--LightOnOCR-2-1B", "lightonocr"),
        ("moonshotai--Kimi-K3", "kimi-k3"),
        ("moonshotai--Kimi-VL-A3B-Instruct", "kimi-vl"),
        ("Qwen--Qwen2.5-Omni", "qwen2.5-omni"),
        ("rednote-hilab--dots.ocr", "dots-ocr"),
    ],
)
def test_a_checkpoints_own_files_give_its_profile_and_the_same_geometry(folder, expected):
    found = detected(REFERENCE / "more-model-files" / folder)
    assert (found.name, found.geometry) == (expected, profile.named(expected).geometry)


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
        {"model_type": "mistral3", "text_config": {"model_type": "gemma3_text"}},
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


@pytest.mark.parametrize("name", [name for name, family in profile.profiles().items() if family.page_prompts])
def test_each_page_prompt_starts_a_transcription_as_it_is_written(sanitizer_for, name):
    sanitizer = sanitizer_for("novel", profile=name)
    for prompt in profile.named(name).page_prompts:
        split = sanitizer.chat(user(image(), *filter(None, [prompt]))).split
        assert split and split.transcription, prompt
    assert not sanitizer.chat(user(image(), "What is the total?")).split
