version: 1
title: Unlimited-OCR-2
extends: unlimited-ocr
match:
  model_types: [unlimited-ocr, unlimited_ocr]
  fine_tune: true
  names: 'unlimited[-_]?ocr[-_]?2(?![\db])[^/]*$'
geometry: {max_tiles: 16, untiled_from: null}
launch: []
# Neither its coordinates nor its prompt could be checked against its maker's code. They follow third parties' ports.
page_prompts:
  <PAGE><image>document parsing.: boxes
