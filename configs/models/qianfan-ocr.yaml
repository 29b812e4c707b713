version: 1
title: Qianfan-OCR
extends: internvl
match:
  model_types: [qianfan_ocr, internvl_chat]  # Its weights also load as InternVL's.
  fine_tune: true
  tokens: [<COORD_999>]
  names: 'qianfan[-_]?ocr[^/]*$'
defaults: {temperature: 0}
coordinates: relative  # Its model card gives the boxes in its reasoning as <COORD_n>, from 0 to 999.
split: pages
page_prompts:
  Parse this document to Markdown.: text
