version: 1
title: LLaVA-NeXT (1.6)
match:
  model_types: [llava_next]
  vision_types: [clip_vision_model, null]  # Granite Vision has the same type, with SigLIP and another chat format.
  names: 'llava[-_]?(?:v?1[._]6|next(?![-_]?(?:video|interleave)))'
placeholder: <image>
pad: <image>
vision_tokens: ['<image>']
# Mistral and Vicuna, Yi, and Llama 3. The last three share a model type, so the vocabulary decides.
turns:
  stops: [</s>, <|im_end|>, <|eot_id|>]
  tokens: [<|im_start|>, <|start_header_id|>, <|end_header_id|>]
backbones:
  qwen2:
    names: 'next-(?:72|110)b'
    turns:
      stops: [<|im_end|>, <|endoftext|>]
      tokens: [<|im_start|>]
geometry:
  scheme: anyres
  tile: 336
  patch: 14
  canvases: [[672, 336], [336, 672], [672, 672], [336, 1008], [1008, 336]]
floor_tokens: 1176
lmdeploy: prepended
coordinates: relative  # Not checked for this version. The first LLaVA's data has boxes from 0 to 1.
