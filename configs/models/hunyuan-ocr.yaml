version: 1
title: HunyuanOCR
match:
  model_types: [hunyuan_vl]
  names: 'hunyuan[-_]?ocr'
placeholder: <｜hy_place▁holder▁no▁100｜><｜hy_place▁holder▁no▁102｜><｜hy_place▁holder▁no▁101｜>
pad: <｜hy_place▁holder▁no▁102｜>
vision_tokens: ['<｜hy_place▁holder▁no▁10[0-2]｜>']
turns:
  stops: [<｜hy_Assistant｜>]  # A role's token follows its message.
  tokens: [<｜hy_begin▁of▁sentence｜>, <｜hy_User｜>, <｜hy_place▁holder▁no▁3｜>]
geometry:
  scheme: cells
  patch: 16
  merge: 2
  min_pixels: 262144
  max_pixels: 4194304
  wrappers: 4
  row_tokens: 1
floor_tokens: 520  # The processor enlarges every image to 256 cells, and each can be a row of its own.
defaults: {temperature: 0}
coordinates: relative
split: pages
