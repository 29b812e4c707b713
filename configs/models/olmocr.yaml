version: 1
title: olmOCR
extends: qwen2.5-vl
match:
  model_types: [qwen2_5_vl, qwen2_vl]  # The first preview was built on Qwen2-VL, which has the same processor.
  fine_tune: true
  names: '(?<![a-z])olm[-_]?ocr[^/]*$'
coordinates: none  # A reply is the page's own text, so no number in it may be changed.
split: pages
# It has no page_prompts, since its maker's prompts are paragraphs that change with each release.
