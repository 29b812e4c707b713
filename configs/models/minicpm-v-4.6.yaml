version: 1
title: MiniCPM-V 4.6 and 4.7
match:
  model_types: [minicpmv4_6, minicpmv4_7]
  names: 'minicpm[-_]?v[-_]?4[._][67]'
placeholder: <|image_pad|>
pad: <|image_pad|>
vision_tokens: ['<\|(?:image|video)_pad\|>', '<\|vision_(?:start|end)\|>', '</?(?:image|slice|image_id)>']
turns:
  stops: [<|im_end|>, <|endoftext|>]
  tokens: [<|im_start|>]
geometry: {scheme: slices, tile: 448, max_slices: 9, patch: 14, merge: 4, refuses_thin: true}
floor_tokens: 258
coordinates: relative  # Not checked for these versions. Earlier ones give <box> from 0 to 1000.
