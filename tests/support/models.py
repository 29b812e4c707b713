"""Small model folders. Each has a tokenizer of one token per word, with the family's special tokens at odd ids."""

import json
from pathlib import Path

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

REFERENCE = Path(__file__).parents[3] / "shared" / "reference"
needs_reference = pytest.mark.skipif(
    not REFERENCE.is_dir(), reason="the real models' files are not beside the checkout"
)

CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]


def chatml(placeholder):
    return (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}{% else %}"
        "{% for p in m.content or [] %}{{ p.text if p.type == 'text' else '"
        + placeholder
        + "' }}{% endfor %}{% endif %}"
        "{{ m.tool_calls | tojson if m.tool_calls }}<|im_end|>\n{% endfor %}"
        "{{ tools | tojson if tools }}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )


STRICT = (
    "{% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"
)
NO_SYSTEM_BESIDE_IMAGES = (  # It goes before another template. Llama 3.2 Vision's has this rule.
    "{% for m in messages %}{% if messages[0].role == 'system' and m.content and m.content is not string %}"
    "{% for p in m['content'] %}{{ raise_exception('No system message beside an image') if p.type != 'text' }}"
    "{% endfor %}{% endif %}{% endfor %}"
)
# Tool results are framed by tags, and an answer's reasoning is left out: from <|muse> to <muse|>, or to the end.
TAGGED = (
    "{% for m in messages %}<|open|>{{ m.role }}<|said|>{% if m.role == 'tool' %}<|result><|'|>{{ m.content }}<|'|>"
    "{% elif m.role == 'assistant' %}<think></think>{% for piece in (m.content or '').split('<muse|>') %}"
    "{{ piece.split('<|muse>')[0] }}{% endfor %}{% elif m.content is string %}{{ m.content }}{% else %}"
    "{% for p in m.content %}{{ p.text if p.type == 'text' else '<|see|>' }}{% endfor %}{% endif %}"
    "{{ m.tool_calls | tojson if m.tool_calls }}<|shut|>{% endfor %}"
)
_TAGGED = [
    *("<|open|>", "<|said|>", "<|shut|>", "<|see|>", "<|AUDIO|>", "<|audio_bos|>"),
    *("<|result>", "<|'|>", "<|muse>", "<muse|>", "<think>", "</think>"),
    *("<|box_start|>", "<|fim_prefix|>", "<page_header>"),
]
_QWEN = [*CHATML, "<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>", "<|box_start|>"]
_OMNI = [*CHATML, "<|vision_bos|>", "<|vision_eos|>", "<|IMAGE|>", "<|VIDEO|>"]
_INTERN = [*CHATML, "</s>", "<img>", "</img>", "<IMG_CONTEXT>"]
_DOCLING = ["<image>", "<doctag>", "<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>"]
DOTS_MARKER = "<|img|><|imgpad|><|endofimg|>"
_FAMILIES = {  # model type, special tokens, EOS, template
    "qwen": ("qwen2_5_vl", _QWEN, "<|im_end|>", chatml("<|vision_start|><|image_pad|><|vision_end|>")),
    "qwen3": ("qwen3_vl", _QWEN, "<|im_end|>", chatml("<|vision_start|><|image_pad|><|vision_end|>")),
    "strict": ("qwen2_5_vl", _QWEN, "<|im_end|>", STRICT),
    "internvl": ("internvl_chat", _INTERN, "</s>", chatml("<image>")),
    "internvl_hf": ("internvl", _INTERN, "<|im_end|>", chatml("<IMG_CONTEXT>")),
    "deepseek": ("deepseek_vl_v2", ["<image>", "<|User|>", "<｜end▁of▁sentence｜>"], "<｜end▁of▁sentence｜>", None),
    "smolvlm": ("idefics3", ["<|im_start|>", "<image>", "<end_of_utterance>"], "<end_of_utterance>", None),
    "docling": ("idefics3", _DOCLING, "<|end_of_text|>", chatml("<image>")),
    "dots": ("dots_ocr", [*CHATML, "<|img|>", "<|imgpad|>", "<|endofimg|>"], "<|im_end|>", chatml(DOTS_MARKER)),
    "gemma": ("gemma3", ["<start_of_image>", "<end_of_turn>", "<eos>"], "<eos>", None),
    "gemma4": ("gemma4", ["<|image|>", "<|audio|>", "<turn|>", *CHATML], "<turn|>", chatml("<|image|>")),
    "omni": ("qwen2_5_omni", _OMNI, "<|im_end|>", chatml("<|vision_bos|><|IMAGE|><|vision_eos|>")),
    "phi3": ("phi3_v", ["<|end|>", "<|endoftext|>"], "<|endoftext|>", None),
    "novel": ("novel_vl", [*CHATML, "<|image_pad|>", "<|see|>"], "<|endoftext|>", chatml("<|see|>")),
    "tagged": ("novel_vl", _TAGGED, "<|shut|>", TAGGED),
    "tagged_qwen": ("qwen2_5_vl", _TAGGED, "<|shut|>", TAGGED),
}


def write_all(root):
    for name, (model_type, specials, eos, template) in _FAMILIES.items():
        folder = root / name
        folder.mkdir()
        tokenizer = Tokenizer(models.WordLevel({"?": 0} | {t: 701 + 2 * i for i, t in enumerate(specials)}, "?"))
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r" ?\w+|\W"), "isolated")
        tokenizer.add_special_tokens(specials)
        tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "config.json").write_text(json.dumps({"model_type": model_type, "max_position_embeddings": 32768}))
        (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": eos, "chat_template": template}))
    return root
