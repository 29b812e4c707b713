version: 1
title: DeepSeek-OCR
match:
  model_types: [deepseek_vl_v2, deepseek_ocr, DeepseekOCR]  # The last is that of copies saved by transformers.
  architectures: DeepseekOCRFor
  names: 'deepseek[-_]?ocr(?![-_]?2(?![\db]))'
placeholder: <image>
pad: <image>
vision_tokens: ['<image>']
images_first: true
turns:
  stops: [<｜end▁of▁sentence｜>]
  tokens: [<｜begin▁of▁sentence｜>, <|User|>, <|Assistant|>]
geometry:
  scheme: tiles
  tile: 640
  tile_tokens: 100
  row_tokens: 10
  overview_tokens: 272
  overview_side: 1024
  wrappers: 1
  min_tiles: 2
  max_tiles: 6
  untiled_up_to: 640
floor_tokens: 273
defaults: {skip_special_tokens: false, temperature: 0}  # Its table and grounding tags are special tokens.
launch:
  - engine: vllm
    releases: '>=0.12,<0.34'  # Later versions do not have this processor, and would not start.
    flags: --logits-processors vllm.model_executor.models.deepseek_ocr:NGramPerReqLogitsProcessor
    purpose: keep it from repeating itself
    defaults:
      vllm_xargs: {ngram_size: 30, window_size: 90, whitelist_token_ids: [128821, 128822]}  # <td> and </td>
coordinates: relative  # Its maker's scripts divide by 999.
split: pages
page_prompts:
  <|grounding|>Convert the document to markdown.: boxes
  <|grounding|>OCR this image.: boxes
  Free OCR.: text
