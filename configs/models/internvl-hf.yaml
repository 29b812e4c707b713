version: 1
title: InternVL, converted (-HF)
match:
  model_types: [internvl]
  names: 'internvl(?!a)[^/]*[-_]hf(?![a-z])'
placeholder: <IMG_CONTEXT>
pad: <IMG_CONTEXT>
vision_tokens: ['<video>', '</?img>', '<IMG_CONTEXT>']
turns:
  stops: [<|im_end|>, <|im_start|>, <|endoftext|>]
  template: chatml.jinja
spells_stops: true
backbones:
  gpt_oss:
    names: gpt-oss
    turns:
      stops: [<|return|>, <|call|>]  # <|end|> closes a channel, not the reply.
      tokens: [<|start|>, <|end|>, <|message|>, <|channel|>]
geometry: {scheme: tiles, tile: 448, tile_tokens: 256, max_tiles: 12, limits_key: patches}
floor_tokens: 258
lmdeploy: ordered
lmdeploy_newline: true
coordinates: relative  # Its maker's evaluation and demo divide by 1000.
