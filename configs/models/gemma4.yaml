version: 1
title: Gemma 4
match:
  model_types: [gemma4]
  names: 'gemma[-_]?4(?![\db])'
placeholder: <|image|>
pad: <|image|>
vision_tokens: ['<\|(?:image|audio|video)\|>', '<\|(?:image|audio)>', '<(?:image|audio)\|>']
turns:
  stops: [<turn|>, <eos>, <|tool_response>]  # The last follows all tool calls; <tool_call|> would cut off a second.
  tokens: [<|turn>, <tool_response|>]
geometry: {scheme: quota, patch: 16, merge: 3, cells: 280}
floor_tokens: 282
coordinates: relative
