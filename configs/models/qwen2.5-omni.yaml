version: 1
title: Qwen2.5-Omni
match:
  model_types: [qwen2_5_omni]
  names: 'qwen-?2[._-]?5[-_]?omni'
placeholder: <|vision_bos|><|IMAGE|><|vision_eos|>
pad: <|IMAGE|>
vision_tokens: ['<\|vision_(?:bos|eos|pad)\|>', '<\|(?:IMAGE|VIDEO)\|>']
turns:
  stops: [<|im_end|>, <|endoftext|>]
  tokens: [<|im_start|>]
geometry: {scheme: cells, patch: 14, merge: 2, min_pixels: 3136, max_pixels: 12845056}
floor_tokens: 258
video: {frames_per_step: 2, floor_tokens: 130, fps: 2, timed_by_fps: true}
audio: {tokens_per_second: 25, max_seconds: 300}
