version: 1
title: Holo1 and 1.5
extends: qwen2.5-vl
match:
  model_types: [qwen2_5_vl]
  fine_tune: true
  names: '(?<![a-z])holo[-_]?1(?!\d)[^/]*$'  # Holo2 is built on Qwen3-VL, and does not answer in pixels.
coordinates: pixels  # Its maker's cookbook sends the size that the processor would make, and reads pixels of that.
coordinate_forms: [action-calls, json-actions]  # It only acts, so these mean nothing else.
