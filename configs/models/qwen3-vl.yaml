version: 1
title: Qwen3-VL
match:
  model_types: [qwen3_vl, qwen3_vl_moe]
  names: 'qwen-?3[-_]?vl'
placeholder: <|vision_start|><|image_pad|><|vision_end|>
pad: <|image_pad|>
vision_tokens: ['<\|vision_(?:start|end|pad)\|>', '<\|(?:image|video)_pad\|>']
turns:
  stops: [<|im_end|>, <|endoftext|>]
  tokens: [<|im_start|>]
  template: chatml.jinja
geometry: {scheme: cells, patch: 16, merge: 2, min_pixels: 65536, max_pixels: 16777216, min_side: 32}
floor_tokens: 258
video: {frames_per_step: 2, floor_tokens: 130, fps: 2}
lmdeploy: template
lmdeploy_hints: kwargs
coordinates: relative  # Its maker's cookbooks divide by 1000.
