"""A model folder that gets the Qwen2.5-VL profile. Its tokenizer is SmolVLM's, with Qwen's vision tokens added."""

import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

_VISION = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n"
    "{% if turn.content is string %}{{ turn.content }}{% else %}{% for part in turn.content %}"
    "{{ part.text if part.type == 'text' else '" + "".join(_VISION) + "' }}{% endfor %}{% endif %}<|im_end|>\n"
    "{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)


def write(folder: Path) -> Path:
    folder.mkdir()
    tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolVLM-256M-Instruct", "tokenizer.json"))
    tokenizer.add_special_tokens(_VISION)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps({"model_type": "qwen2_5_vl"}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|im_end|>", "chat_template": _TEMPLATE}))
    return folder
