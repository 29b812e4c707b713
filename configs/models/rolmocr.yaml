version: 1
title: RolmOCR
extends: qwen2.5-vl
match:
  model_types: [qwen2_5_vl]
  fine_tune: true
  names: '(?<![a-z])rolm[-_]?ocr[^/]*$'
defaults: {temperature: 0.2}
coordinates: none  # A reply is the page's own text, so no number in it may be changed.
split: pages
page_prompts:
  Return the plain text representation of this document as if you were reading it naturally.: text
