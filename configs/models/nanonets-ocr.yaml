version: 1
title: Nanonets-OCR
extends: qwen2.5-vl
match:
  model_types: [qwen2_5_vl, qwen2_vl]  # The two have the same processor.
  fine_tune: true
  names: 'nanonets[-_]?ocr[^/]*$'
defaults: {temperature: 0}
coordinates: none  # A reply is the page's own text, so no number in it may be changed.
split: pages
# It has no page_prompts, since its maker's prompt is a paragraph that users edit.
