version: 1
title: MiniMax-M3
match:
  model_types: [minimax_m3_vl]
  names: 'minimax[-_]?m3(?![\db])'
placeholder: ']<]image[>['
pad: ']<]image[>['
vision_tokens: ['\]<\](?:(?:start|end) of )?(?:image|video)\[>\[']
turns:
  stops: ['[e~[']
  tokens: [']~b]', ']~!b[']
geometry: learned  # vLLM and transformers size its images differently.
floor_tokens: 258
launch:
  - engine: vllm
    flags: --reasoning-parser minimax_m3
    purpose: keep its reasoning out of its answer
