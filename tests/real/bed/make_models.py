"""Write weightless model folders (Qwen2.5-VL, InternVL, DeepSeek-VL2) for vLLM's and LMDeploy's real processors,
and `runaway`: SmolVLM's real weights with an EOS that is not its end of turn, as InternVL-Chat-V1-5 shipped.

Tokenizer = SmolVLM's BPE + the family's special tokens, so TEXT token counts differ from the real model's.
Image geometry and chat templates are typed in here, not taken from the hub. Layers are tiny for --load-format dummy.
"""

import json
import pathlib
import shutil
import sys

from huggingface_hub import hf_hub_download, snapshot_download

ROOT = pathlib.Path(sys.argv[1] if len(sys.argv) > 1 else "models")
BASE = pathlib.Path(hf_hub_download("HuggingFaceTB/SmolVLM-256M-Instruct", "tokenizer.json")).read_text()
TEXT = {
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "vocab_size": 49280,
    "max_position_embeddings": 32768,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "bos_token_id": 0,
    "eos_token_id": 2,
}
QWEN2 = dict(TEXT, model_type="qwen2", architectures=["Qwen2ForCausalLM"])
VIT = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 448,
    "patch_size": 14,
}


def chatml(image, system="", video=""):
    return (
        "{% for m in messages %}"
        + system
        + "<|im_start|>{{ m['role'] }}\n{% if m['content'] is string %}{{ m['content'] }}"
        "{% else %}{% for c in m['content'] %}{% if c['type'] == 'image' or 'image_url' in c %}"
        + image
        + "{% elif c['type'] == 'video' %}"
        + video
        + "{% elif 'text' in c %}{{ c['text'] }}{% endif %}{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


def folder(name, specials, template, **tok_cfg):
    d = ROOT / name
    d.mkdir(parents=True, exist_ok=True)
    tok = json.loads(BASE)
    n = len(tok["model"]["vocab"])
    kept = [t for t in tok["added_tokens"] if t["id"] < n]  # has <|endoftext|>=0 <|im_start|>=1 <|im_end|>=2
    ids = {s: n + i for i, s in enumerate(specials)}
    tok["added_tokens"] = kept + [dict(kept[0], id=i, content=s) for s, i in ids.items()]

    def put(file, data):
        (d / file).write_text(data if isinstance(data, str) else json.dumps(data, ensure_ascii=False))

    put("tokenizer.json", tok)
    put(
        "tokenizer_config.json",
        {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": "<|im_end|>",
            "pad_token": "<|endoftext|>",
            "model_max_length": 32768,
            **tok_cfg,
        },
    )
    if template:
        put("chat_template.jinja", template)
    return ids, put


ids, put = folder(
    "qwen",
    ["<|vision_start|>", "<|vision_end|>", "<|vision_pad|>", "<|image_pad|>", "<|video_pad|>"],
    chatml(
        "<|vision_start|><|image_pad|><|vision_end|>",
        "{% if loop.first and m['role'] != 'system' %}"
        "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n{% endif %}",
        "<|vision_start|><|video_pad|><|vision_end|>",
    ),
)
put(
    "config.json",
    dict(
        TEXT,
        model_type="qwen2_5_vl",
        architectures=["Qwen2_5_VLForConditionalGeneration"],
        dtype="float16",
        rope_scaling={"type": "mrope", "mrope_section": [8, 12, 12]},
        image_token_id=ids["<|image_pad|>"],
        video_token_id=ids["<|video_pad|>"],
        vision_start_token_id=ids["<|vision_start|>"],
        vision_end_token_id=ids["<|vision_end|>"],
        vision_config={
            "depth": 1,
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_heads": 2,
            "out_hidden_size": 128,
            "fullatt_block_indexes": [0],
        },
    ),
)
put(
    "preprocessor_config.json",
    {
        "image_processor_type": "Qwen2VLImageProcessor",
        "processor_class": "Qwen2_5_VLProcessor",
        "min_pixels": 3136,
        "max_pixels": 12845056,
        "patch_size": 14,
        "merge_size": 2,
        "temporal_patch_size": 2,
    },
)

# The same model, with the tokens that reasoning and tool parsers look for. As in Qwen, they are not special.
think = pathlib.Path(shutil.copytree(ROOT / "qwen", ROOT / "qwen_think", dirs_exist_ok=True))
tok = json.loads((think / "tokenizer.json").read_text())
last = tok["added_tokens"][-1]
tok["added_tokens"] += [
    dict(last, id=last["id"] + i, content=s, special=False)
    for i, s in enumerate(["<think>", "</think>", "<tool_call>", "</tool_call>"], 1)
]
(think / "tokenizer.json").write_text(json.dumps(tok, ensure_ascii=False))

ids, put = folder(
    "qwen3",  # Qwen3-VL, which writes a timestamp before each pair of a video's frames
    ["<|vision_start|>", "<|vision_end|>", "<|vision_pad|>", "<|image_pad|>", "<|video_pad|>"],
    chatml("<|vision_start|><|image_pad|><|vision_end|>", video="<|vision_start|><|video_pad|><|vision_end|>"),
)
put(
    "config.json",
    {
        "model_type": "qwen3_vl",
        "architectures": ["Qwen3VLForConditionalGeneration"],
        "dtype": "float16",
        "image_token_id": ids["<|image_pad|>"],
        "video_token_id": ids["<|video_pad|>"],
        "vision_start_token_id": ids["<|vision_start|>"],
        "vision_end_token_id": ids["<|vision_end|>"],
        "text_config": dict(
            TEXT,
            model_type="qwen3_vl_text",
            head_dim=64,
            rope_scaling={"rope_type": "default", "mrope_interleaved": True, "mrope_section": [12, 10, 10]},
        ),
        "vision_config": {
            "depth": 1,
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_heads": 2,
            "out_hidden_size": 128,
            "patch_size": 16,
            "deepstack_visual_indexes": [0],
        },
    },
)
QWEN3_CELLS = {
    "processor_class": "Qwen3VLProcessor",
    "patch_size": 16,
    "merge_size": 2,
    "temporal_patch_size": 2,
}
put(
    "preprocessor_config.json",
    dict(
        QWEN3_CELLS,
        image_processor_type="Qwen2VLImageProcessor",
        size={"shortest_edge": 65536, "longest_edge": 16777216},
    ),
)
put(
    "video_preprocessor_config.json",
    dict(
        QWEN3_CELLS,
        video_processor_type="Qwen3VLVideoProcessor",
        size={"shortest_edge": 4096, "longest_edge": 25165824},
    ),
)

OMNI_TOKENS = {
    "image_token": "<|IMAGE|>",
    "video_token": "<|VIDEO|>",
    "audio_token": "<|AUDIO|>",
    "vision_bos_token": "<|vision_bos|>",
    "vision_eos_token": "<|vision_eos|>",
    "audio_bos_token": "<|audio_bos|>",
    "audio_eos_token": "<|audio_eos|>",
}
ids, put = folder(
    "omni",  # Qwen2.5-Omni, which also hears
    list(OMNI_TOKENS.values()),
    chatml(
        "<|vision_bos|><|IMAGE|><|vision_eos|>",
        video="<|vision_bos|><|VIDEO|><|vision_eos|>{% elif c['type'] == 'audio' %}<|audio_bos|><|AUDIO|><|audio_eos|>",
    ),
    extra_special_tokens=OMNI_TOKENS,
)
put(
    "config.json",
    {
        "model_type": "qwen2_5_omni",
        "architectures": ["Qwen2_5OmniModel"],
        "dtype": "float16",
        "thinker_config": {
            "model_type": "qwen2_5_omni_thinker",
            "image_token_index": ids["<|IMAGE|>"],
            "video_token_index": ids["<|VIDEO|>"],
            "audio_token_index": ids["<|AUDIO|>"],
            "vision_start_token_id": ids["<|vision_bos|>"],
            "vision_end_token_id": ids["<|vision_eos|>"],
            "audio_start_token_id": ids["<|audio_bos|>"],
            "audio_end_token_id": ids["<|audio_eos|>"],
            "text_config": dict(TEXT, rope_scaling={"rope_type": "default", "mrope_section": [8, 12, 12]}),
            "audio_config": {
                "d_model": 64,
                "encoder_layers": 1,
                "encoder_attention_heads": 2,
                "encoder_ffn_dim": 64,
                "output_dim": 128,
            },
            "vision_config": {
                "depth": 1,
                "hidden_size": 64,
                "intermediate_size": 64,
                "num_heads": 2,
                "out_hidden_size": 128,
                "fullatt_block_indexes": [0],
            },
        },
    },
)
put(
    "preprocessor_config.json",
    {
        "processor_class": "Qwen2_5OmniProcessor",
        "image_processor_type": "Qwen2VLImageProcessor",
        "feature_extractor_type": "WhisperFeatureExtractor",
        "min_pixels": 3136,
        "max_pixels": 12845056,
        "patch_size": 14,
        "merge_size": 2,
        "temporal_patch_size": 2,
        "feature_size": 128,
        "chunk_length": 300,
        "sampling_rate": 16000,
        "return_attention_mask": True,
    },
)

INTERN = ["<img>", "</img>", "<IMG_CONTEXT>", "<|video_pad|>"]
ids, put = folder("internvl", INTERN, chatml("<image>\n"))  # OpenGVLab's own layout: needs --trust-remote-code
put(
    "configuration_internvl_chat.py",
    """from transformers import PretrainedConfig, Qwen2Config
class InternVLChatConfig(PretrainedConfig):
    model_type = "internvl_chat"
    has_no_defaults_at_init = True
    def __init__(self, vision_config=None, llm_config=None, **kw):
        self.vision_config = PretrainedConfig(**(vision_config or {}))
        self.llm_config = self.text_config = Qwen2Config(**(llm_config or {}))
        kw.pop("text_config", None)
        super().__init__(**kw)
""",
)
put(
    "config.json",
    {
        "model_type": "internvl_chat",
        "architectures": ["InternVLChatModel"],
        "dtype": "float16",
        "llm_config": QWEN2,
        "auto_map": {"AutoConfig": "configuration_internvl_chat.InternVLChatConfig"},
        "downsample_ratio": 0.5,
        "force_image_size": 448,
        "dynamic_image_size": True,
        "min_dynamic_patch": 1,
        "max_dynamic_patch": 12,
        "use_thumbnail": True,
        "ps_version": "v2",
        "select_layer": -1,
        "vision_config": dict(
            VIT,
            hidden_act="gelu",
            norm_type="layer_norm",
            layer_norm_eps=1e-6,
            qkv_bias=True,
            qk_normalization=False,
            initializer_factor=1.0,
        ),
    },
)

ids, put = folder(
    "internvl_hf",
    [*INTERN, "<video>"],
    chatml("<IMG_CONTEXT>\n"),
    extra_special_tokens={
        "start_image_token": "<img>",
        "end_image_token": "</img>",
        "context_image_token": "<IMG_CONTEXT>",
        "video_token": "<video>",
    },
)
put(
    "config.json",
    {
        "model_type": "internvl",
        "architectures": ["InternVLForConditionalGeneration"],
        "dtype": "float16",
        "text_config": QWEN2,
        "vision_config": VIT,
        "image_token_id": ids["<IMG_CONTEXT>"],
    },
)
put(
    "preprocessor_config.json",
    {
        "image_processor_type": "GotOcr2ImageProcessor",
        "processor_class": "InternVLProcessor",
        "size": {"height": 448, "width": 448},
        "crop_to_patches": False,
        "min_patches": 1,
        "max_patches": 12,
    },
)
put("processor_config.json", {"processor_class": "InternVLProcessor", "image_seq_length": 256})

BOS, EOS = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"  # no template: vLLM ships one for DeepSeek-VL2
ids, put = folder(
    "deepseek",
    [BOS, EOS, "<image>", "<|User|>", "<|Assistant|>", "<|ref|>", "<|/ref|>", "<|det|>", "<|/det|>", "<|grounding|>"],
    None,
    bos_token=BOS,
    eos_token=EOS,
)
GRID = [[384 * a, 384 * b] for a in range(1, 10) for b in range(1, 10) if a * b <= 9]
put(
    "config.json",
    {
        "model_type": "deepseek_vl_v2",
        "architectures": ["DeepseekVLV2ForCausalLM"],
        "dtype": "float16",
        "tile_tag": "2D",
        "candidate_resolutions": GRID,
        "vision_config": {"patch_size": 14},
        "projector_config": {"n_embed": 128},
        "language_config": dict(
            TEXT,
            architectures=["DeepseekV2ForCausalLM"],
            use_mla=False,
            kv_lora_rank=None,
            bos_token_id=ids[BOS],
            eos_token_id=ids[EOS],
        ),
    },
)
put(
    "processor_config.json",
    {
        "processor_class": "DeepseekVLV2Processor",
        "candidate_resolutions": GRID,
        "patch_size": 14,
        "downsample_ratio": 2,
    },
)


def variant(name, of, template):
    shutil.copytree(ROOT / of, ROOT / name, dirs_exist_ok=True)
    (ROOT / name / "chat_template.jinja").unlink()
    if template:
        (ROOT / name / "chat_template.jinja").write_text(template)


variant("qwen_no_template", "qwen", None)
variant("qwen_blind_template", "qwen", chatml(""))  # it walks over the parts and writes nothing for an image

source = pathlib.Path(snapshot_download("HuggingFaceTB/SmolVLM-256M-Instruct", ignore_patterns=["onnx/*"]))
runaway = ROOT / "runaway"
runaway.mkdir(exist_ok=True)
for file in source.iterdir():
    target = runaway / file.name
    target.unlink(missing_ok=True)
    if file.name in ("generation_config.json", "tokenizer_config.json", "special_tokens_map.json"):
        data = json.loads(file.read_text())
        data.pop("eos_token_id", None)
        if "eos_token" in data:
            data["eos_token"] = "<repo_name>"  # a special token that this model does not emit
        target.write_text(json.dumps(data))
    else:
        target.symlink_to(file.resolve())
