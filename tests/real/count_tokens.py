"""Run by the engines' Python: the length of the prompts that vLLM makes of real pixels. No weights, no server.

Usage: count_tokens.py JOBS.json ANSWERS.json. The jobs are by name: a model's folder, its placeholder and runs, each
of processor arguments, a number of images and sizes. The answers are each run's prompt lengths, null where refused.
"""

import json
import sys
import traceback
from pathlib import Path

from PIL import Image
from vllm import ModelRegistry
from vllm.config import ModelConfig
from vllm.multimodal import MULTIMODAL_REGISTRY


def lengths(folder, placeholder, runs, own_code):
    for architecture in json.loads(Path(folder, "config.json").read_text())["architectures"]:
        # Given the class itself, vLLM does not start a process to inspect it.
        ModelRegistry.register_model(architecture, ModelRegistry.models[architecture].load_model_cls())
    model = ModelConfig(
        folder, tokenizer_mode="hf", dtype="float32", trust_remote_code=own_code, mm_processor_cache_gb=0
    )
    processor = MULTIMODAL_REGISTRY.create_processor(model)
    one = processor.info.get_tokenizer().encode(placeholder, add_special_tokens=False)

    def length(size, images, options):
        items = processor.info.parse_mm_data({"image": [Image.new("RGB", size, "teal")] * images})
        try:
            return len(processor(one * images, items, hf_processor_mm_kwargs=options)["prompt_token_ids"])
        except (ValueError, RuntimeError) as error:
            print(folder, size, repr(error.__cause__ or error)[:300], file=sys.stderr)
            return None

    return [[length(tuple(size), images, options) for size in sizes] for options, images, sizes in runs]


if __name__ == "__main__":
    answers = {}
    for name, job in json.loads(Path(sys.argv[1]).read_text()).items():
        try:
            answers[name] = lengths(**job)
        except Exception:  # one family's failure must not hide the others' results
            answers[name] = traceback.format_exc()
        Path(sys.argv[2]).write_text(json.dumps(answers))
