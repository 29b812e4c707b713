version: 1
title: Kimi K2.5 and K2.6
extends: kimi-vl
match:
  model_types: [kimi_k25]
  names: 'kimi[-_]?k2[._][56](?!\d)'
placeholder: <|media_begin|>image<|media_content|><|media_pad|><|media_end|>
geometry: {max_patches: 16384, max_side_patches: 512}
launch:
  - engine: vllm
    flags: --reasoning-parser kimi_k2
    purpose: keep its reasoning out of its answer
