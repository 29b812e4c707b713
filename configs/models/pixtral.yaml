version: 1
title: Pixtral
match:
  model_types: [llava]
  vision_types: [pixtral]
  names: pixtral
placeholder: '[IMG]'
pad: '[IMG]'
vision_tokens: ['\[IMG(?:_BREAK|_END)?\]']
turns:
  stops: [</s>]
  tokens: ['[INST]', '[/INST]', '[AVAILABLE_TOOLS]', '[/AVAILABLE_TOOLS]', '[TOOL_RESULTS]', '[/TOOL_RESULTS]']
geometry: {scheme: rows, long_side: 1024, patch: 16}
floor_tokens: 600  # A cell has a third of the pixels that it has in most families.
