version: 1
title: Qwen2-VL
match:
  model_types: [qwen2_vl]
  names: 'qwen-?2[-_]?vl'
placeholder: <|vision_start|><|image_pad|><|vision_end|>
pad: <|image_pad|>
vision_tokens: ['<\|vision_(?:start|end|pad)\|>', '<\|(?:image|video)_pad\|>']
turns:
  stops: [<|im_end|>, <|endoftext|>]
  tokens: [<|im_start|>]
  template: chatml.jinja
geometry: {scheme: cells, patch: 14, merge: 2, min_pixels: 3136, max_pixels: 12845056, min_side: 28}
floor_tokens: 258
video: {frames_per_step: 2, floor_tokens: 130, fps: 2}
lmdeploy: ordered
lmdeploy_hints: url
coordinates: relative  # Its maintainers give boxes from 0 to 1000.
