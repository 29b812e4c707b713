version: 1
title: HunyuanOCR
match:
  model_types: [hunyuan_vl]
  names: 'hunyuan[-_]?ocr'
placeholder: <｜hy_place▁holder▁no▁100｜><｜hy_place▁holder▁no▁102｜><｜hy_place▁holder▁no▁101｜>
pad: <｜hy_place▁holder▁no▁102｜>
vision_tokens: ['<｜hy_place▁holder▁no▁10[0-2]｜>']
turns:
  stops: [<｜hy_Assistant｜>]  # A role's token follows its message.
  tokens: [<｜hy_begin▁of▁sentence｜>, <｜hy_User｜>, <｜hy_place▁holder▁no▁3｜>]
geometry:
  scheme: cells
  patch: 16
  merge: 2
  min_pixels: 262144
  max_pixels: 4194304
  wrappers: 4
  row_tokens: 1
floor_tokens: 520  # The processor enlarges every image to 256 cells, and each can be a row of its own.
defaults: {temperature: 0}
coordinates: relative  # Its maker's scripts divide by 1000.
split: pages
page_prompts:
  # This asks for Markdown without headers and footers. The maker's scripts spell it without spaces, and its guide with.
  提取文档图片中正文的所有信息用markdown格式表示，其中页眉、页脚部分忽略，表格用html格式表达，文档中公式用latex格式表示，按照阅读顺序组织进行解析。: text
  提取文档图片中正文的所有信息用 markdown 格式表示，其中页眉、页脚部分忽略，表格用 html 格式表达，文档中公式用 latex 格式表示，按照阅读顺序组织进行解析。: text
  提取图中的文字。: text
  Extract the text in the image.: text
  检测并识别图片中的文字，将文本坐标格式化输出。: boxes
  Detect and recognize text in the image, and output the text coordinates in a formatted manner.: boxes
