version: 1
title: GLM-5.3-Flash (GLM-5 Next)
extends: glm-4.1v
match:
  model_types: [glm5_next]
  names: 'glm[-_]?5(?:[._]3[-_]?flash|[-_]?next)'  # The other GLM-5 models have no vision.
geometry: learned  # It pads to whole cells, and searches for the largest size within its limit.
video: null
coordinates: unknown
reply_wrappers: []
