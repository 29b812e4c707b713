version: 1
title: Llama 4
match:
  model_types: [llama4]
  names: '(?<![a-z])llama[-_]?4(?!\d|[\d.]*b)'
placeholder: <|image|>
pad: <|patch|>
vision_tokens: ['<\|image(?:_start|_end)?\|>', '<\|patch\|>', '<\|tile_[xy]_separator\|>']
turns:
  stops: [<|eot|>, <|eom|>, <|end_of_text|>]  # <|eom|> comes after a whole tool call.
  tokens: [<|begin_of_text|>, <|header_start|>, <|header_end|>]
geometry: {scheme: cover, tile: 336, tile_tokens: 144, max_tiles: 16}
floor_tokens: 147
lmdeploy: first_text
coordinates: relative  # Not checked: its maker's code says nothing of boxes.
