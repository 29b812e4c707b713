version: 1
title: SmolVLM
match:
  model_types: [idefics3, smolvlm]
  names: smolvlm
placeholder: <image>
pad: <image>
vision_tokens: ['<image>', '<fake_token_around_image>', '<global-img>', '<row_\d_col_\d>']
turns:
  stops: [<end_of_utterance>]
  tokens: [<|im_start|>]
  template: smolvlm.jinja
geometry: {scheme: splits, long_side: 2048, tile: 512, tile_tokens: 64}
floor_tokens: 335
coordinates: none  # Not checked against its maker's code.
