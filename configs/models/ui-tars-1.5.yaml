version: 1
title: UI-TARS 1.5
extends: qwen2.5-vl
match:
  model_types: [qwen2_5_vl]
  fine_tune: true
  names: 'ui[-_]?tars[-_]?1[._]5[^/]*$'
coordinates: pixels  # Its maker's parser divides by the size that the processor made.
