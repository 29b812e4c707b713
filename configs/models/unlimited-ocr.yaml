version: 1
title: Unlimited-OCR
extends: deepseek-ocr
match:
  model_types: [unlimited-ocr, unlimited_ocr]  # The last is that of copies saved by transformers.
  names: 'unlimited[-_]?ocr'
geometry: {max_tiles: 32, untiled_from: 2}
launch:
  - engine: vllm
    releases: '>=0.25,<0.34'  # Later versions do not have this processor, and would not start.
    flags: --logits-processors vllm.model_executor.models.unlimited_ocr:NGramPerReqLogitsProcessor
    purpose: keep it from repeating itself
    defaults:
      vllm_xargs: {ngram_size: 35, window_size: 128}
coordinates: relative  # Its processor in transformers reads boxes from 0 to 999.
page_prompts:
  <image>document parsing.: boxes  # Without the marker, vLLM would write a newline after the image.
  <image>Multi page parsing.: boxes
