version: 1
title: LLaVA-OneVision
match:
  model_types: [llava_onevision]
  names: 'llava[-_]?onevision(?![-_]?(?:1[._]5|2)(?![\db]))'  # Later versions are other architectures.
placeholder: <image>
pad: <image>
vision_tokens: ['<image>', '<video>']
turns:
  stops: [<|im_end|>, <|endoftext|>]
  tokens: [<|im_start|>]
geometry:
  scheme: anyres
  tile: 384
  patch: 14
  pooled_to_tiles: 9
  canvases: [
    [384, 384], [768, 384], [1152, 384], [1536, 384], [1920, 384], [2304, 384],
    [384, 768], [768, 768], [1152, 768], [1536, 768], [1920, 768], [2304, 768],
    [384, 1152], [768, 1152], [1152, 1152], [1536, 1152], [1920, 1152], [2304, 1152],
    [384, 1536], [768, 1536], [1152, 1536], [1536, 1536], [1920, 1536], [2304, 1536],
    [384, 1920], [768, 1920], [1152, 1920], [1536, 1920], [1920, 1920], [2304, 1920],
    [384, 2304], [768, 2304], [1152, 2304], [1536, 2304], [1920, 2304], [2304, 2304]]
floor_tokens: 1485
coordinates: relative  # Not checked for this version. The first LLaVA's data has boxes from 0 to 1.
