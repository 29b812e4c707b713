version: 1
title: Mistral Small 3.1 and 3.2
match:
  model_types: [mistral3]
  text_types: [mistral, ministral3, mistral4, null]  # LightOnOCR has the same type, with Qwen's tokens.
  names: 'mistral[-_]?small[-_]?3[._][12]|ministral[-_]?3(?![\db])'
placeholder: '[IMG]'
pad: '[IMG]'
vision_tokens: ['\[IMG(?:_BREAK|_END)?\]']
turns:
  stops: [</s>]
  tokens: [
    '[INST]', '[/INST]', '[SYSTEM_PROMPT]', '[/SYSTEM_PROMPT]',
    '[AVAILABLE_TOOLS]', '[/AVAILABLE_TOOLS]', '[TOOL_RESULTS]', '[/TOOL_RESULTS]']
geometry: {scheme: rows, long_side: 1540, patch: 14, merge: 2}
floor_tokens: 258
