version: 1
title: Gemma 3
match:
  model_types: [gemma3]
  names: 'gemma[-_]?3(?![\dbn]|[-_:](?:1b|270m|text))'  # The smallest have no vision, and 3n is another architecture.
placeholder: <start_of_image>
pad: <image_soft_token>
vision_tokens: ['<(?:start|end)_of_image>', '<image_soft_token>']
turns:
  stops: [<end_of_turn>, <eos>]
  tokens: [<start_of_turn>]
geometry: {scheme: crops, tile: 896, tile_tokens: 256}
floor_tokens: 260
lmdeploy: prepended
coordinates: none  # Its maker documents no boxes.
