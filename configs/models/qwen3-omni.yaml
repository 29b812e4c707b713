version: 1
title: Qwen3-Omni
verified: false
extends: qwen3-vl
match:
  model_types: [qwen3_omni_moe]
  names: 'qwen-?3[-_]?omni'
turns: {template: null}  # The shipped one has no place for sound.
geometry: {min_pixels: 3136, max_pixels: 12845056}
video: {timed_by_fps: true}
audio: {tokens_per_second: 13}
coordinates: unknown
