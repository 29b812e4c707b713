version: 1
title: MiniCPM-V 4.6
match:
  model_types: [minicpmv4_6]
  names: 'minicpm[-_]?v[-_]?4[._]6'
placeholder: <|image_pad|>
pad: <|image_pad|>
vision_tokens: ['<\|(?:image|video)_pad\|>', '<\|vision_(?:start|end)\|>', '</?(?:image|slice|image_id)>']
turns:
  stops: [<|im_end|>, <|endoftext|>]
  tokens: [<|im_start|>]
geometry: {scheme: slices, tile: 448, max_slices: 9, patch: 14, merge: 4, refuses_thin: true}
floor_tokens: 258
coordinates: relative
