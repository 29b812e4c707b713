version: 1
title: Fara-7B
extends: qwen2.5-vl
match:
  model_types: [qwen2_5_vl]
  fine_tune: true
  names: '(?<![a-z])fara[-_:]?7b[^/]*$'  # Fara1.5 is built on Qwen3.5.
coordinates: pixels  # Its maker's agent scales clicks back from the size that the processor made.
