version: 1
title: UI-TARS 1
extends: qwen2-vl
match:
  model_types: [qwen2_vl]
  fine_tune: true
  names: 'ui[-_]?tars[-_:]?(?:2|7|72)b[^/]*$'  # Without a size or a version, the name could be that of 1.5.
coordinates: relative  # Its maker's guide divides by 1000.
