version: 1
title: DeepSeek-VL2
match:
  model_types: [deepseek_vl_v2]
  except_architectures: OCR  # DeepSeek-OCR has the same type and another geometry.
  names: 'deepseek[-_]?vl[-_]?2'
placeholder: <image>
pad: <image>
vision_tokens: ['<image>']
turns:
  stops: [<｜end▁of▁sentence｜>]
  tokens: [<｜begin▁of▁sentence｜>, <|User|>, <|Assistant|>]
  template: deepseek-vl2.jinja
geometry:
  scheme: canvas
  tile: 384
  tokens_per_side: 14
  untiled_from: 3
  canvases: [
    [384, 384], [384, 768], [768, 384], [384, 1152], [1152, 384], [384, 1536], [1536, 384], [768, 768],
    [384, 1920], [1920, 384], [384, 2304], [2304, 384], [768, 1152], [1152, 768], [384, 2688], [2688, 384],
    [384, 3072], [3072, 384], [768, 1536], [1536, 768], [384, 3456], [3456, 384], [1152, 1152]]
floor_tokens: 421
lmdeploy: first_text
coordinates: relative  # Its maker's demo divides by 999.
