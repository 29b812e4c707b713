version: 1
title: DeepSeek-OCR-2
extends: deepseek-ocr
match:
  model_types: [deepseek_vl_v2, deepseek_ocr2, DeepseekOCR2]
  architectures: DeepseekOCR2For
  names: 'deepseek[-_]?ocr[-_]?2(?![\db])'
geometry: {tile: 768, tile_tokens: 144, row_tokens: 0, overview_tokens: 256, untiled_up_to: 768}
floor_tokens: 257
page_prompts:
  <|grounding|>Convert the document to markdown.: boxes
  Free OCR.: text
