version: 1
title: InternVL 1.5 to 3.5
match:
  model_types: [internvl_chat]
  names: 'internvl(?!a|[^/]*[-_]hf(?![a-z]))'
placeholder: <image>
pad: <IMG_CONTEXT>
vision_tokens: ['<image>', '<video>', '</?img>', '<IMG_CONTEXT>', '<\|video_pad\|>']
# InternLM2, Qwen2, Qwen3, and the Hermes fine-tunes of Yi and Llama. With InternLM2 the EOS is not the end of turn.
turns:
  stops: [<|im_end|>, <|im_start|>, <|endoftext|>]
  template: chatml.jinja
spells_stops: true
backbones:
  phi3:
    names: 'internvl2-4b|internvl-chat-4b'
    turns:
      stops: [<|end|>, <|endoftext|>]
      tokens: [<|system|>, <|user|>, <|assistant|>]
      template: phi3.jinja
  gpt_oss:
    names: gpt-oss
    turns:
      stops: [<|return|>, <|call|>]  # <|end|> closes a channel, not the reply.
      tokens: [<|start|>, <|end|>, <|message|>, <|channel|>]
geometry: {scheme: tiles, tile: 448, tile_tokens: 256, max_tiles: 12, limits_key: dynamic_patch}
floor_tokens: 258
lmdeploy: ordered
lmdeploy_newline: true
lmdeploy_hints: url
coordinates: relative  # Its maker's evaluation and demo divide by 1000.
