version: 1
title: dots.mocr
extends: dots-ocr
match:
  model_types: [dots_ocr]
  fine_tune: true
  names: '(?<![a-z])dots[._-]?mocr[^/]*$'
# It also writes the corners of a scene's text as bare pairs. Only a second look tells those from a page's own numbers.
coordinate_forms: [{keys: [bbox]}]
page_prompts:
  <|img|><|imgpad|><|endofimg|>Extract the text content from this image.: text
  <|img|><|imgpad|><|endofimg|>Detect and recognize the text in the image.: boxes
