version: 1
title: Kimi-VL
verified: false
match:
  model_types: [kimi_vl]
  names: 'kimi[-_]?vl'
placeholder: <|media_start|>image<|media_content|><|media_pad|><|media_end|>
pad: <|media_pad|>
vision_tokens: ['<\|media_(?:start|begin|content|pad|end)\|>']
turns:
  stops: [<|im_end|>]
  tokens: [<|im_system|>, <|im_user|>, <|im_assistant|>, <|im_middle|>]
geometry: {scheme: padded, patch: 14, merge: 2, max_patches: 4096, wrappers: 4}
floor_tokens: 260
