# Some of the added tokens of published models, by hub id.
#   special, ordinary: the tokens that the tokenizer marks as special, and those that it does not
#   around_turns:      those that the chat template writes for a conversation of text alone, the end of turn last
#   elsewhere:         those that it writes only for media, tools or reasoning
# A model without the last two has no template.

google/gemma-4-E2B-it:
  config: {model_type: gemma4}
  named: {bos_token: <bos>, eos_token: <eos>, eot_token: <turn|>}
  special: <bos> <eos> <mask> <|turn> <turn|> <|image|> <|audio|> <|"|> <|tool_call> <tool_call|> <|channel> <channel|>
  around_turns: <|turn><turn|>
  elsewhere: <|image|><|audio|><|"|><|tool_call><tool_call|><|channel><channel|>

google/gemma-3-4b-it:
  config: {model_type: gemma3}
  named: {bos_token: <bos>, eos_token: <eos>}
  special: <bos> <eos> <start_of_turn> <end_of_turn> <start_of_image> <end_of_image> <image_soft_token>
  ordinary: <img> </img> <table> </table>
  around_turns: <start_of_turn><end_of_turn>
  elsewhere: <start_of_image>

Qwen/Qwen3.5-0.8B:
  config: {model_type: qwen3_5}
  named: {eos_token: <|im_end|>}
  special: <|endoftext|> <|im_start|> <|im_end|> <|image_pad|> <|audio_pad|> <|box_start|> <|box_end|>
  ordinary: <think> </think> <tool_response> </tool_response> <|fim_middle|>
  around_turns: <|im_start|><think></think><|im_end|>
  elsewhere: <|image_pad|><tool_response></tool_response>

zai-org/GLM-4.1V-9B-Thinking:
  config: {model_type: glm4v}
  named: {eos_token: <|endoftext|>}
  special: <|endoftext|> <sop> <|system|> <|user|> <|assistant|> <|observation|> <|image|>
  ordinary: <think> </think> <|begin_of_box|> <|end_of_box|>
  around_turns: <sop><|system|><|assistant|><|user|>
  elsewhere: <|image|>

Qwen/Qwen2.5-Omni:
  config: {model_type: qwen2_5_omni}
  named: {eos_token: <|im_end|>}
  special: <|endoftext|> <|im_start|> <|im_end|> <|IMAGE|> <|AUDIO|> <|audio_bos|> <|audio_eos|> <|quad_start|>
  around_turns: <|im_start|><|im_end|>
  elsewhere: <|IMAGE|><|audio_bos|><|AUDIO|><|audio_eos|>

ibm-granite/granite-docling-258M:
  config: {model_type: idefics3}
  named: {bos_token: <|start_of_role|>, eos_token: <|end_of_text|>}
  special: <|start_of_role|> <|end_of_role|> <|end_of_text|> <image> <page_header> </page_header> <doctag> </doctag>
  ordinary: <end_of_utterance>
  around_turns: <|start_of_role|><|end_of_role|><|end_of_text|>
  elsewhere: <image>

deepseek-ai/DeepSeek-OCR:
  config: {model_type: DeepseekOCR, architectures: [DeepseekOCRForCausalLM]}
  named: {bos_token: <｜begin▁of▁sentence｜>, eos_token: <｜end▁of▁sentence｜>}
  special: <｜begin▁of▁sentence｜> <｜end▁of▁sentence｜> <image> <|grounding|> <|ref|> <|/ref|> <td> </td>
  ordinary: <｜User｜> <｜Assistant｜>
