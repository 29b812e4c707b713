version: 1
title: MiniCPM-V 2.6 to 4.5
verified: false
match:
  model_types: [minicpmv]
  names: 'minicpm[-_]?v(?![a-z]|[-_]?4[._][67])'
placeholder: (<image>./</image>)
pad: <unk>
vision_tokens: ['</?(?:image|slice|image_id)>', '<video>(?=\./</video>)', '<unk>']
turns:
  stops: [<|im_end|>, <|endoftext|>]
  tokens: [<|im_start|>]
geometry: {scheme: slices, tile: 448, max_slices: 9, view_tokens: 64}
floor_tokens: 258
lmdeploy: prepended
coordinates: relative  # Its maintainers give <box> from 0 to 1000.
