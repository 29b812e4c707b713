version: 1
title: Molmo 2
match:
  model_types: [molmo2]
  names: '(?<![a-z])molmo[-_]?2(?![\db])'
placeholder: <|image|>
pad: <im_patch>
vision_tokens: ['<\|(?:image|video)\|>', '<im_(?:start|patch|low|col|end)>', '<low_res_im_start>', '<frame_(?:start|end)>']
turns:
  stops: [<|im_end|>]
  tokens: [<|im_start|>]
geometry: learned  # Its crops overlap.
floor_tokens: 258
coordinates: relative  # Its maker's code divides points by 1000.
