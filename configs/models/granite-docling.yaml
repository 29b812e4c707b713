version: 1
title: granite-docling
extends: smolvlm
match:
  model_types: [idefics3]
  fine_tune: true
  tokens: [<doctag>, <|start_of_role|>]
  names: 'granite[-_]?docling[^/]*$'
turns:
  stops: [<|end_of_text|>]
  tokens: [<|start_of_role|>, <|end_of_role|>]
  template: null
# Its DocTags are special tokens, and when it samples, it invents text.
defaults: {skip_special_tokens: false, temperature: 0}
coordinates: relative  # docling-core reads <loc_n> from 0 to 500.
split: pages
page_prompts:
  Convert this page to docling.: doctags
