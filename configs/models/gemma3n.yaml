version: 1
title: Gemma 3n
extends: gemma3
match:
  model_types: [gemma3n]
  names: 'gemma[-_]?3n'
placeholder: <image_soft_token>
geometry: {tile: 768}
audio: {tokens_per_second: 6.3, max_seconds: 30}
lmdeploy: template
