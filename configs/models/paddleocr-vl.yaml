version: 1
title: PaddleOCR-VL
match:
  model_types: [paddleocr_vl]
  names: 'paddle[-_]?ocr[-_]?vl'
placeholder: <|IMAGE_START|><|IMAGE_PLACEHOLDER|><|IMAGE_END|>
pad: <|IMAGE_PLACEHOLDER|>
vision_tokens: ['<\|IMAGE_(?:START|PLACEHOLDER|END)\|>']
turns:
  stops: [</s>]
geometry:
  scheme: cells
  patch: 14
  merge: 2
  min_pixels: 147456
  max_pixels: 2359296
  enlarges_thin: true
  rounds_enlarged: true
floor_tokens: 258
defaults: {temperature: 0}
coordinates: relative  # Its maker's pipeline divides <|LOC_n|> by 1000.
split: pages
page_prompts:
  'OCR:': text  # Its maker's pipeline sends a whole page with this when layout detection is off.
  'Spotting:': boxes
