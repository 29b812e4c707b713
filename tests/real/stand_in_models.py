"""Folders that give vLLM just enough to run a family's own processor. Settings are the libraries' defaults."""

import json
from typing import NamedTuple

from tests.real.model_folders import write_tokenizer


class StandIn(NamedTuple):
    """`tokens` are special tokens by their role, and `ids` has the token whose id each key of the config gives."""

    model_type: str
    architecture: str
    placeholder: str
    tokens: dict
    ids: dict = {}  # noqa: RUF012
    config: dict = {}  # noqa: RUF012
    images: dict | None = None
    processor: dict | None = None


def _processors(images, processor, **settings):
    return {"images": {"image_processor_type": images, **settings}, "processor": {"processor_class": processor}}


def _numbered(*tokens):
    return {f"spare{number}_token": token for number, token in enumerate(tokens)}


_DEEPSEEK = {
    "placeholder": "<image>",
    "tokens": {"image_token": "<image>", "bos_token": "<s>"},
    "config": {"language_config": {"architectures": ["DeepseekV2ForCausalLM"], "max_position_embeddings": 8192}},
}
_LIGHTON = {"image_token": "<|image_pad|>", "image_break_token": "<|vision_pad|>", "image_end_token": "<|vision_end|>"}
_TILE_NAMES = [f"<|img_row_{row}_col_{column}|>" for row in range(1, 11) for column in range(1, 11)]

STAND_INS = {
    "command-a-vision": StandIn(
        "cohere2_vision",
        "Cohere2VisionForConditionalGeneration",
        "<|IMG_PATCH|>",
        {"image_token": "<|IMG_PATCH|>", "boi_token": "<|START_OF_IMG|>", "eoi_token": "<|END_OF_IMG|>"}
        | {"img_line_break_token": "<|IMG_LINE_BREAK|>"},
        {"image_token_id": "<|IMG_PATCH|>"},
        **_processors("Cohere2VisionImageProcessor", "Cohere2VisionProcessor"),
    ),
    "deepseek-ocr": StandIn("deepseek_vl_v2", "DeepseekOCRForCausalLM", **_DEEPSEEK),
    "deepseek-ocr-2": StandIn("deepseek_vl_v2", "DeepseekOCR2ForCausalLM", **_DEEPSEEK),
    "dots-ocr": StandIn(
        "dots_ocr",
        "DotsOCRForCausalLM",
        "<|img|><|imgpad|><|endofimg|>",
        _numbered("<|img|>", "<|imgpad|>", "<|endofimg|>", "<|video_pad|>"),
        {"image_token_id": "<|imgpad|>", "video_token_id": "<|video_pad|>"},
        {"auto_map": {"AutoConfig": "configuration.DotsOCRConfig"}},
        **_processors("Qwen2VLImageProcessor", "Qwen2VLProcessor", min_pixels=3136, max_pixels=11289600),
    ),
    "glm-ocr": StandIn(
        "glm_ocr",
        "GlmOcrForConditionalGeneration",
        "<|begin_of_image|><|image|><|end_of_image|>",
        _numbered(*(f"<|{end}{kind}|>" for end in ("begin_of_", "", "end_of_") for kind in ("image", "video"))),
        {"image_token_id": "<|image|>", "video_token_id": "<|video|>"},
        **_processors("Glm46VImageProcessor", "Glm46VProcessor"),
    ),
    "hunyuan-ocr": StandIn(
        "hunyuan_vl",
        "HunYuanVLForConditionalGeneration",
        "<|hy_start|><|hy_image|><|hy_end|>",
        {"image_token": "<|hy_image|>", "image_start_token": "<|hy_start|>", "image_end_token": "<|hy_end|>"},
        {"image_token_id": "<|hy_image|>"},
        **_processors("HunYuanVLImageProcessor", "HunYuanVLProcessor"),
    ),
    "lfm2-vl": StandIn(
        "lfm2_vl",
        "Lfm2VlForConditionalGeneration",
        "<image>",
        _numbered("<image>", "<|image_start|>", "<|image_end|>", "<|img_thumbnail|>", *_TILE_NAMES),
        {"image_token_id": "<image>"},
        **_processors("Lfm2VlImageProcessor", "Lfm2VlProcessor"),
    ),
    "lightonocr": StandIn(
        "mistral3",
        "LightOnOCRForConditionalGeneration",
        "<|image_pad|>",
        _LIGHTON,
        {"image_token_index": "<|image_pad|>"},
        {"text_config": {"model_type": "qwen3"}, "vision_config": {"model_type": "pixtral", "patch_size": 14}},
        {"image_processor_type": "PixtralImageProcessor", "patch_size": 14, "size": {"longest_edge": 1540}},
        {"processor_class": "PixtralProcessor", "patch_size": 14, "spatial_merge_size": 2, **_LIGHTON},
    ),
    "paddleocr-vl": StandIn(
        "paddleocr_vl",
        "PaddleOCRVLForConditionalGeneration",
        "<|IMAGE_START|><|IMAGE_PLACEHOLDER|><|IMAGE_END|>",
        {"image_token": "<|IMAGE_PLACEHOLDER|>"} | _numbered("<|IMAGE_START|>", "<|IMAGE_END|>"),
        {"image_token_id": "<|IMAGE_PLACEHOLDER|>"},
        **_processors("PaddleOCRVLImageProcessor", "PaddleOCRVLProcessor"),
    ),
    "step3": StandIn(
        "step3_vl",
        "Step3VLForConditionalGeneration",
        "<im_patch>",
        _numbered("<im_patch>", "<im_start>", "<im_end>", "<patch_start>", "<patch_end>", "<patch_newline>"),
        {"image_token_id": "<im_patch>"},
    ),
}

_GEMMA4 = {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>", "audio_token": "<|audio|>"}
_GEMMA4 |= {"boa_token": "<|audio>", "eoa_token": "<audio|>", "video_token": "<|video|>"}
_GEMMA3N = {"image_token": "<image_soft_token>", "boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"}
_GEMMA3N |= {"audio_token": "<audio_soft_token>", "boa_token": "<start_of_audio>", "eoa_token": "<end_of_audio>"}
_MINICPM = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>"} | {
    f"{tag}_{end}_token": f"<{slash}{tag}>"
    for tag in ("image", "slice", "image_id")
    for end, slash in (("start", ""), ("end", "/"))
}
_UNLIMITED = StandIn("unlimited-ocr", "UnlimitedOCRForCausalLM", **_DEEPSEEK)

# These have a profile but no checkpoint's files at hand. Each is named as the profile's rules need.
PROFILED = {
    "gemma3n": StandIn(
        "gemma3n",
        "Gemma3nForConditionalGeneration",
        "<image_soft_token>",
        _GEMMA3N,
        {"image_token_id": "<image_soft_token>"},
        images={"image_processor_type": "SiglipImageProcessor", "size": {"height": 768, "width": 768}}
        | {"feature_extractor_type": "Gemma3nAudioFeatureExtractor"},
        processor={"processor_class": "Gemma3nProcessor"},
    ),
    "gemma4-12b": StandIn(
        "gemma4_unified",
        "Gemma4UnifiedForConditionalGeneration",
        "<|image|>",
        _GEMMA4,
        {f"{kind}_token_id": _GEMMA4[f"{kind}_token"] for kind in ("image", "boi", "eoi", "video")},
        {"vision_config": {"num_soft_tokens": 280}, "text_config": {}},
        {"image_processor_type": "Gemma4UnifiedImageProcessor"}
        | {"feature_extractor_type": "Gemma4UnifiedAudioFeatureExtractor"},
        {"processor_class": "Gemma4UnifiedProcessor"},
    ),
    "minicpm-v-4.7": StandIn(
        "minicpmv4_7",
        "MiniCPMV4_7ForConditionalGeneration",
        "<|image_pad|>",
        _MINICPM,
        {"image_token_id": "<|image_pad|>", "video_token_id": "<|video_pad|>"},
        {"vision_config": {"patch_size": 14}},
        **_processors("MiniCPMV4_6ImageProcessor", "MiniCPMV4_7Processor"),
    ),
    "qianfan-ocr": StandIn(
        "qianfan_ocr",
        "QianfanOCRForConditionalGeneration",
        "<image>",
        _numbered("<image>", "<img>", "</img>", "<IMG_CONTEXT>"),
        config={"min_dynamic_patch": 1, "max_dynamic_patch": 12, "dynamic_image_size": True, "use_thumbnail": True},
    ),
    "step3.7": STAND_INS["step3"]._replace(model_type="step3p7", architecture="Step3p7ForConditionalGeneration"),
    "unlimited-ocr": _UNLIMITED,
    "unlimited-ocr-2": _UNLIMITED._replace(
        config={"language_config": _DEEPSEEK["config"]["language_config"] | {"unlimited_ocr2": True}}
    ),
}


def template(placeholder):
    """A chat template that writes the parts and nothing else."""
    part = f"part.text if part.type == 'text' else '{placeholder}'"
    return "{% for m in messages %}{% for part in m.content %}{{ " + part + " }}{% endfor %}{% endfor %}"


def write(family, folder):
    model = (STAND_INS | PROFILED)[family]
    folder.mkdir()
    ids = {token: number for number, token in enumerate(model.tokens.values(), start=10)}
    write_tokenizer(folder, ids, {"eos_token": "</s>", "pad_token": "<pad>"} | model.tokens)
    (folder / "chat_template.jinja").write_text(template(model.placeholder))
    config = {"model_type": model.model_type, "architectures": [model.architecture], **model.config}
    documents = {
        "config.json": config | {key: ids[token] for key, token in model.ids.items()},
        "preprocessor_config.json": model.images,
        "processor_config.json": model.processor,
    }
    for name, document in documents.items():
        if document:
            (folder / name).write_text(json.dumps(document))
    if "auto_map" in config:  # The checkpoint has a class of its own for its config, of which vLLM has a copy.
        (folder / "configuration.py").write_text("from vllm.transformers_utils.configs.dotsocr import DotsOCRConfig\n")
    return folder
