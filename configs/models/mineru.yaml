version: 1
title: MinerU2.5
extends: qwen2-vl
match:
  model_types: [qwen2_vl]
  fine_tune: true
  names: 'mineru(?![a-z]|[-_]?2[._]0)[^/]*$'  # MinerU2.0 is another architecture.
defaults: {skip_special_tokens: false, temperature: 0}  # Its layout and table tags are special tokens.
launch:
  - engine: vllm
    releases: '>=0.10.1,<0.34'  # Later versions have another interface for logits processors.
    flags: --logits-processors mineru_vl_utils:MinerULogitsProcessor
    purpose: keep it from repeating itself (the package is mineru-vl-utils)
    defaults:
      vllm_xargs: {no_repeat_ngram_size: 100}
coordinates: relative  # Its maker's client divides by 1000.
split: pages
# It has no page_prompts: one prompt finds a page's blocks without their text, and the others read one block each.
