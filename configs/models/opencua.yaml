version: 1
title: OpenCUA
verified: false
match:
  model_types: [opencua]
  names: 'opencua[-_]?(?:7|32)b'  # The other sizes have other processors or tokens.
placeholder: <|media_begin|>image<|media_content|><|media_placeholder|><|media_end|>
pad: <|media_placeholder|>
vision_tokens: ['<\|media_(?:begin|content|placeholder|end)\|>']
turns:
  stops: [<|im_end|>]
  tokens: [<|im_system|>, <|im_user|>, <|im_assistant|>, <|im_middle|>]
geometry: {scheme: cells, patch: 14, merge: 2, min_pixels: 3136, max_pixels: 12845056, wrappers: 4}
floor_tokens: 260
coordinates: pixels  # Its maker's guide says so of these two sizes.
coordinate_forms: [pyautogui, action-calls]  # It only acts, so these mean nothing else.
