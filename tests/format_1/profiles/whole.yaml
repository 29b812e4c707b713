# Every key of a profile of format 1, as first released. Operators have such files: never edit this one to pass a test.
version: 1
title: Whole
verified: false
match:
  model_types: [whole_vl]
  vision_types: [siglip, null]
  text_types: [qwen2]
  except_architectures: Audio
  names: 'whole-?vl'
placeholder: <|vision_start|><|image_pad|><|vision_end|>
pad: <|image_pad|>
vision_tokens: ['<\|image_pad\|>']
turns: {stops: [<|im_end|>], tokens: [<|im_start|>], template: chatml.jinja}
backbones:
  phi3:
    names: phi
    turns: {stops: [<|end|>], tokens: [<|user|>], template: phi3.jinja}
geometry:
  scheme: cells
  patch: 14
  merge: 2
  min_pixels: 3136
  max_pixels: 1003520
  copies: 2
  enlarges_thin: true
  min_side: 28
  max_aspect: 100
floor_tokens: 258
video: {frames_per_step: 2, floor_tokens: 130}
pixel_coordinates: true
lmdeploy: ordered
