version: 1
title: GLM-4.1V and 4.5V
match:
  model_types: [glm4v, glm4v_moe]
  names: 'glm[-_]?4[._][156]v'  # GLM-4V is another architecture.
placeholder: <|begin_of_image|><|image|><|end_of_image|>
pad: <|image|>
vision_tokens: ['<\|(?:begin|end)_of_(?:image|video)\|>', '<\|(?:image|video)\|>']
turns:
  # A turn ends where the next role begins. </answer> is left to the engine: it is part of the reply.
  stops: [<|user|>, <|endoftext|>, <|observation|>]
  tokens: [<|system|>, <|assistant|>, '[gMASK]', <sop>]
geometry:
  scheme: cells
  patch: 14
  merge: 2
  min_pixels: 12544
  max_pixels: 9633792
  copies: 2
  enlarges_thin: true
  min_side: 28
floor_tokens: 258
video: {frames_per_step: 2, floor_tokens: 130, fps: 2}
lmdeploy: template
coordinates: relative  # Its maker's guide gives boxes from 0 to 1000.
reply_wrappers: [<|begin_of_box|>, <|end_of_box|>]
