version: 1
title: Kimi K3
match:
  model_types: [kimi_k3]
  names: 'kimi[-_]?k3(?![\db])'
placeholder: <|kimi_image_placeholder|>
pad: <|media_pad|>
vision_tokens: ['<\|kimi_image_placeholder\|>', '<\|media_(?:begin|content|pad|end)\|>']
turns:
  stops: [<|end_of_msg|>]
geometry: learned  # The prompt states each image's size in digits, whose tokens no scheme counts.
floor_tokens: 258
launch:
  - engine: vllm
    flags: --reasoning-parser kimi_k3
    purpose: keep its reasoning out of its answer
