version: 1
title: LightOnOCR
match:
  model_types: [mistral3, lighton_ocr]
  text_types: [qwen3]
  names: 'lighton[-_]?ocr'
placeholder: <|image_pad|>
pad: <|image_pad|>
vision_tokens: ['<\|vision_(?:start|end|pad)\|>', '<\|(?:image|video)_pad\|>']
turns:
  stops: [<|im_end|>, <|endoftext|>]
  tokens: [<|im_start|>]
geometry: {scheme: rows, long_side: 1540, patch: 14, merge: 2, row_tokens: 0}
floor_tokens: 258
coordinates: relative  # Not checked against its maker's code. Third parties read boxes from 0 to 1000.
split: pages
page_prompts:
  '': text
