version: 1
title: Phi-3 and Phi-3.5 vision
verified: false
match:
  model_types: [phi3_v]
  names: 'phi[-_]?3(?:[._]5)?[-_]?v(?:ision)?(?![a-z\d])'
placeholder: <|image_{n}|>
pad: <|image|>
vision_tokens: ['<\|image(?:_\d+)?\|>']
turns:
  stops: [<|end|>, <|endoftext|>]
  tokens: [<|system|>, <|user|>, <|assistant|>]
  template: phi3.jinja
geometry: {scheme: spread, tile: 336, tokens_per_side: 12, max_tiles: 16}
floor_tokens: 1933  # This is three tiles by four. Any less would squeeze a square beyond recognition.
lmdeploy: prepended
