"""Asks vLLM's offline `LLM` class about a photo, which may be of any size: offline.py MODEL PHOTO"""

import base64
import sys
from pathlib import Path

from vllm import LLM, SamplingParams

from vlm_proxy import Sanitizer

CONTEXT_LENGTH = 4096


def describe(llm: LLM, sanitizer: Sanitizer, photo: Path) -> None:
    url = f"data:image/jpeg;base64,{base64.b64encode(photo.read_bytes()).decode()}"
    content = [
        {"type": "text", "text": "<image>\nWhat is in this photo?"},
        {"type": "image_url", "image_url": {"url": url}},
    ]
    result = sanitizer.sanitize({"messages": [{"role": "user", "content": content}], "max_tokens": 64})
    for fix in result.fixes:
        print(f"{fix.code} at {fix.param}: {fix.detail}")

    request = result.request
    sampling = SamplingParams(
        max_tokens=request["max_tokens"], stop=request.get("stop"), stop_token_ids=request.get("stop_token_ids")
    )
    (output,) = llm.chat(request["messages"], sampling, chat_template=request.get("chat_template"))
    print(result.filter_text(output.outputs[0].text))


if __name__ == "__main__":
    model, photo = sys.argv[1:]
    with Sanitizer(model_source=model, context_length=CONTEXT_LENGTH) as sanitizer:
        describe(LLM(model, max_model_len=CONTEXT_LENGTH), sanitizer, Path(photo))
