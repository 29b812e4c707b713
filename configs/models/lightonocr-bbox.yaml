version: 1
title: LightOnOCR with boxes
extends: lightonocr
match:
  model_types: [mistral3, lighton_ocr]
  text_types: [qwen3]
  fine_tune: true
  names: 'lighton[-_]?ocr[^/]*bbox[^/]*$'
page_prompts:
  '': boxes  # A box follows each figure.
