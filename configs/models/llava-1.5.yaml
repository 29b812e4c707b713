version: 1
title: LLaVA 1.5
match:
  model_types: [llava]
  vision_types: [clip_vision_model, null]  # Pixtral has the same type.
  except_architectures: CausalLM|Mantis|Tarsier  # These are the authors' own format (also of 1.6) and two offshoots.
  names: 'llava[-_]?v?1[._]5'
placeholder: <image>
pad: <image>
vision_tokens: ['<image>']
turns:
  stops: [</s>]
geometry: {scheme: fixed, tile: 336, patch: 14, center_crop: true}
floor_tokens: 576
lmdeploy: prepended
coordinates: relative  # Not checked for this version. The first LLaVA's data has boxes from 0 to 1.
