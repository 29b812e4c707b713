# Bugs of an engine version that a request can avoid. Each one crashes the engine, so for a model whose family is
# unknown the proxy avoids all the bugs of that version.
#   geometry:    overrides of the profile's geometry
#   from_images: the workaround applies from this many images in the prompt
#   fit_within:  the box that each image must then fit
- engine: vllm
  releases: <0.5.5
  profile: internvl
  reason: a one-tile image gets 256 features for 512 placeholders
  geometry: {avoid_single_tile: true, min_tiles: 1, max_tiles: 6}  # That version ignores the model's tile limits.

- engine: vllm
  releases: '>=0.7,<0.8'
  profile: deepseek-vl2
  reason: three or more images are counted as tiled but processed untiled
  from_images: 3
  fit_within: [384, 384]
