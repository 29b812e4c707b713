version: 1
title: Nemotron 3 Nano Omni
match:
  model_types: [NemotronH_Nano_Omni_Reasoning_V3, nemotron_h_omni]  # The last is that of copies saved by transformers.
  names: 'nemotron[-_]?3[^/]*omni'
placeholder: <image>
pad: <image>
vision_tokens: ['<image>', '<video>', '</?img>', '<so_(?:start|embedding|end)>']
turns:
  stops: [<|im_end|>]
  tokens: [<|im_start|>]
geometry: learned  # The images of a request share one budget of patches.
floor_tokens: 258
launch:
  - engine: vllm
    flags: --reasoning-parser nemotron_v3
    purpose: keep its reasoning out of its answer
