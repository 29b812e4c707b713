version: 1
title: dots.ocr
match:
  model_types: [dots_ocr]
  names: '(?<![a-z])dots[._-]?ocr'
placeholder: <|img|><|imgpad|><|endofimg|>
pad: <|imgpad|>
vision_tokens: ['<\|(?:img|imgpad|endofimg)\|>']
images_first: true
turns:
  stops: [<|endofassistant|>, <|endoftext|>]
  tokens: [<|system|>, <|endofsystem|>, <|user|>, <|endofuser|>, <|assistant|>]
geometry: {scheme: cells, patch: 14, merge: 2, min_pixels: 3136, max_pixels: 11289600}
floor_tokens: 258
defaults: {temperature: 0.1}
launch:
  - engine: vllm
    flags: --chat-template-content-format string
    purpose: get the prompt that its maker uses
coordinates: pixels  # Its maker's parser scales boxes back from the size that the processor made.
# The rest of a reply is the page's own text, where a call such as click(10, 20) must stay as it is.
coordinate_forms: [{keys: [bbox], exclusive: true}]
split: pages
# Its usual prompt, for the layout as JSON, is too long to list. This one leaves out headers and footers.
page_prompts:
  <|img|><|imgpad|><|endofimg|>Extract the text content from this image.: text
