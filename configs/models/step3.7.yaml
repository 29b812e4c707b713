version: 1
title: Step 3.7
match:
  model_types: [step3p7]
  names: '(?<![a-z])step[-_]?3[._p]7(?![\db])'
placeholder: <im_patch>
pad: <im_patch>
vision_tokens: ['<im_(?:start|patch|end)>', '<patch_(?:start|end|newline)>']
turns:
  stops: [<|im_end|>]
  tokens: [<|im_start|>]
geometry: {scheme: windows, tile: 728, tile_tokens: 169, window: 504, window_tokens: 81, long_side: 3024}
floor_tokens: 171
launch:
  - engine: vllm
    flags: --reasoning-parser step3p5
    purpose: keep its reasoning out of its answer
