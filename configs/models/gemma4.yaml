version: 1
title: Gemma 4
match:
  model_types: [gemma4, gemma4_unified]  # The 12B has no vision encoder, but sizes images as the others do.
  names: 'gemma[-_]?4(?![\db])'
placeholder: <|image|>
pad: <|image|>
vision_tokens: ['<\|(?:image|audio|video)\|>', '<\|(?:image|audio)>', '<(?:image|audio)\|>']
turns:
  stops: [<turn|>, <eos>, <|tool_response>]  # The last follows all tool calls; <tool_call|> would cut off a second.
  tokens: [<|turn>, <tool_response|>]
geometry: {scheme: quota, patch: 16, merge: 3, cells: 280}
floor_tokens: 282
audio: {tokens_per_second: 25, max_seconds: 30}
coordinates: relative  # Not checked against its maker's code. Third parties read box_2d from 0 to 1000.
