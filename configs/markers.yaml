# Whole placeholders of every family, as regular expressions. Earlier entries win where two overlap.
# One marked `prose` could be ordinary text: unless the model itself reads it, it counts only at a line's start or end.
- pattern: '<\|vision_start\|>(?:<\|image_pad\|>)+<\|vision_end\|>'
- pattern: '(?:<img>|<\|vision_start\|>)?<IMAGE_TOKEN>(?:</img>|<\|vision_end\|>)?'
- pattern: '<img>(?:<IMG_CONTEXT>)+</img>'
- pattern: '<\|begin_of_image\|>(?:<\|image\|>)+<\|end_of_image\|>'
- pattern: '<\|vision_bos\|>(?:<\|IMAGE\|>)+<\|vision_eos\|>'
- pattern: '<\|IMAGE_START\|>(?:<\|IMAGE_PLACEHOLDER\|>)+<\|IMAGE_END\|>'
- pattern: '<\|img\|>(?:<\|imgpad\|>)+<\|endofimg\|>'
- pattern: '<\|media_(?:start|begin)\|>image<\|media_content\|>(?:<\|media_(?:pad|placeholder)\|>)+<\|media_end\|>'
- pattern: '<｜hy_place▁holder▁no▁100｜>(?:<｜hy_place▁holder▁no▁102｜>)+<｜hy_place▁holder▁no▁101｜>'
- pattern: '<start_of_image>(?:(?:<image_soft_token>)+<end_of_image>)?'
- pattern: '<\|image>(?:<\|image\|>)+<image\|>'
- pattern: '<\|image_start\|>(?:<\|(?:patch|image|tile_[xy]_separator)\|>)+<\|image_end\|>'
# This is tried only where a run starts, or a long run without an end would take quadratic time.
- pattern: '(?<!\[IMG\])(?<!\[IMG_BREAK\])(?:\[IMG(?:_BREAK)?\])+\[IMG_END\]'
- pattern: '\(<image>\./</image>\)'
- pattern: '<image>\./</image>'
- pattern: '<\|image_\d+\|>'
- pattern: '<\|image_pad\|>'
- pattern: '<\|image\|>'
- pattern: '<\|media_placeholder\|>'
- pattern: '<IMG_CONTEXT>'
- pattern: '<image_soft_token>'
- pattern: '<im_patch>'
- {pattern: '<image>', prose: true}
- {pattern: '\[IMG\]', prose: true}
