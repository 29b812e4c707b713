version: 1
title: GLM-OCR
extends: glm-4.1v
match:
  model_types: [glm_ocr]
  names: 'glm[-_]?ocr'
geometry: {max_pixels: 11760000}
defaults: {temperature: 0, repetition_penalty: 1.1}
reply_wrappers: []
coordinates: none  # Its maker's boxes come from a separate layout model.
split: pages
page_prompts:
  'Text Recognition:': text
