"""Records what the model is given, in one form for every engine of the bed. For tests only.

If $PROMPT_LOG names a file, it gets one JSON line for each sequence that the engine starts: the prompt as decoded from
its final token ids, a digest of each image, and the sampling settings.

If $IMAGE_LOG names a file, it gets one line of base64 for each image file that the engine opens.
"""

import base64
import hashlib
import io
import json
import os
from collections.abc import Mapping
from pathlib import Path

import torch
from PIL import Image

# Each engine has some of these. Stops are left out: the proxy adds its own, and the reply shows what they do.
SETTINGS = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
    "logit_bias",
    "logprobs",
    "max_tokens",
    "max_new_tokens",
    "min_tokens",
    "thinking_token_budget",
    "ignore_eos",
    "skip_special_tokens",
    "structured_outputs",
    "guided_decoding",
    "response_format",
    "json_schema",
    "sampling_seed",
    "task",
    "use_activation",
)


def digests(media):
    """Returns a digest of every image and every tensor of pixels in a nested value."""
    if isinstance(media, Image.Image):
        return [hashlib.sha256(media.tobytes()).hexdigest()]
    if isinstance(media, torch.Tensor) and media.is_floating_point():
        return [hashlib.sha256(media.float().numpy().tobytes()).hexdigest()]
    if isinstance(media, Mapping):
        return digests(list(media.values()))
    if isinstance(media, list | tuple):
        return [digest for item in media for digest in digests(item)]
    return []


def record(tokenizer, token_ids, media_digests, parameters):
    if "PROMPT_LOG" not in os.environ:
        return
    entry = {
        "text": tokenizer.decode(list(token_ids), skip_special_tokens=False),
        "tokens": len(token_ids),
        "media": media_digests,
        "settings": {name: getattr(parameters, name) for name in SETTINGS if hasattr(parameters, name)},
    }
    with Path(os.environ["PROMPT_LOG"]).open("a") as log:
        print(json.dumps(entry, default=repr), file=log)


def watch_vllm():
    """Hooks vLLM 0.35 at the point that the requests of all routes pass. It is the entry point of a vLLM plugin."""
    if "PROMPT_LOG" not in os.environ:
        return
    from vllm.v1.engine.output_processor import OutputProcessor

    add_request = OutputProcessor.add_request

    def recording(self, request, *arguments, **options):
        media = [feature.identifier for feature in request.mm_features or ()]
        record(self.tokenizer, request.prompt_token_ids, media, request.params)
        return add_request(self, request, *arguments, **options)

    OutputProcessor.add_request = recording


def watch_old_vllm():
    """Hooks vLLM 0.5.4 or 0.7.3, after they have expanded the placeholders."""
    from vllm.engine.llm_engine import LLMEngine

    add_request = LLMEngine._add_processed_request

    def recording(self, request_id, processed_inputs, params, *arguments, **options):
        if getattr(params, "n", 1) == 1 or "type" not in processed_inputs:  # 0.7.3 comes back here for each choice
            media = digests(processed_inputs.get("mm_kwargs") or processed_inputs.get("multi_modal_data"))
            record(self.tokenizer.tokenizer, processed_inputs["prompt_token_ids"], media, params)
        return add_request(self, request_id, processed_inputs, params, *arguments, **options)

    LLMEngine._add_processed_request = recording


def watch_images():
    """Hooks Pillow, with which every engine of the bed opens the images of a request."""
    open_image = Image.open

    def recording(file, *arguments, **options):
        if isinstance(file, io.BytesIO):
            with Path(os.environ["IMAGE_LOG"]).open("ab", buffering=0) as log:  # Threads must not mix their lines.
                log.write(base64.b64encode(file.getvalue()) + b"\n")
        return open_image(file, *arguments, **options)

    Image.open = recording


if "IMAGE_LOG" in os.environ:
    watch_images()
