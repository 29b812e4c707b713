# What the proxy reads from the files of published models, by hub id and file name, and the family of each.
# These are only the settings that tell the family, the backbone and what an image costs.

HuggingFaceTB/SmolVLM-256M-Instruct:
  family: smolvlm
  config.json: {model_type: idefics3, text_config: {model_type: llama}}
  preprocessor_config.json: {size: {longest_edge: 2048}, max_image_size: {longest_edge: 512}, do_image_splitting: true}
  processor_config.json: {image_seq_len: 64}

OpenGVLab/InternVL2-1B:
  family: internvl
  config.json:
    model_type: internvl_chat
    llm_config: {model_type: qwen2}
    force_image_size: 448
    vision_config: {patch_size: 14}
    downsample_ratio: 0.5
    min_dynamic_patch: 1
    dynamic_image_size: true
    max_dynamic_patch: 12
    use_thumbnail: true
  preprocessor_config.json: {size: 448}

OpenGVLab/InternVL2-2B:
  family: internvl
  config.json:
    model_type: internvl_chat
    llm_config: {model_type: internlm2}
    force_image_size: 448
    vision_config: {patch_size: 14}
    downsample_ratio: 0.5
    min_dynamic_patch: 1
    dynamic_image_size: true
    max_dynamic_patch: 12
    use_thumbnail: true

OpenGVLab/InternVL2-4B:
  family: internvl
  config.json:
    model_type: internvl_chat
    llm_config: {model_type: phi3}
    force_image_size: 448
    vision_config: {patch_size: 14}
    downsample_ratio: 0.5
    min_dynamic_patch: 1
    dynamic_image_size: true
    max_dynamic_patch: 12
    use_thumbnail: true

OpenGVLab/InternVL2_5-4B:
  family: internvl
  config.json:
    model_type: internvl_chat
    llm_config: {model_type: qwen2}
    force_image_size: 448
    vision_config: {patch_size: 14}
    downsample_ratio: 0.5
    min_dynamic_patch: 1
    dynamic_image_size: true
    max_dynamic_patch: 12
    use_thumbnail: true

OpenGVLab/InternVL3-1B-hf:
  family: internvl-hf
  config.json:
    model_type: internvl
    text_config: {model_type: qwen2}
    vision_config: {patch_size: [14, 14]}
    downsample_ratio: 0.5
    image_seq_length: 256

OpenGVLab/InternVL3-2B:
  family: internvl
  config.json:
    model_type: internvl_chat
    llm_config: {model_type: qwen2}
    force_image_size: 448
    vision_config: {patch_size: 14}
    downsample_ratio: 0.5
    min_dynamic_patch: 1
    dynamic_image_size: true
    max_dynamic_patch: 12
    use_thumbnail: true
  preprocessor_config.json: {size: 448}

OpenGVLab/InternVL3_5-14B:
  family: internvl
  config.json:
    model_type: internvl_chat
    llm_config: {model_type: qwen3}
    force_image_size: 448
    vision_config: {patch_size: 14}
    downsample_ratio: 0.5
    min_dynamic_patch: 1
    dynamic_image_size: true
    max_dynamic_patch: 12
    use_thumbnail: true

Qwen/Qwen2-VL-2B-Instruct:
  family: qwen2-vl
  config.json: {model_type: qwen2_vl, vision_config: {patch_size: 14, spatial_merge_size: 2}}
  preprocessor_config.json: {patch_size: 14, merge_size: 2, min_pixels: 3136, max_pixels: 12845056}

Qwen/Qwen2-VL-2B-Instruct-AWQ:
  family: qwen2-vl
  config.json: {model_type: qwen2_vl}
  preprocessor_config.json: {patch_size: 14, merge_size: 2, min_pixels: 3136, max_pixels: 1003520}

Qwen/Qwen2.5-VL-3B-Instruct:
  family: qwen2.5-vl
  config.json: {model_type: qwen2_5_vl, vision_config: {patch_size: 14, spatial_merge_size: 2}}
  preprocessor_config.json: {patch_size: 14, merge_size: 2, min_pixels: 3136, max_pixels: 12845056}

Qwen/Qwen2.5-VL-7B-Instruct:
  family: qwen2.5-vl
  config.json: {model_type: qwen2_5_vl, vision_config: {patch_size: 14, spatial_merge_size: 2}}
  preprocessor_config.json: {patch_size: 14, merge_size: 2, min_pixels: 3136, max_pixels: 12845056}

Qwen/Qwen3-VL-30B-A3B-Instruct:
  family: qwen3-vl
  config.json:
    model_type: qwen3_vl_moe
    text_config: {model_type: qwen3_vl_moe_text}
    vision_config: {patch_size: 16, spatial_merge_size: 2}

Qwen/Qwen3-VL-4B-Instruct:
  family: qwen3-vl
  config.json:
    model_type: qwen3_vl
    text_config: {model_type: qwen3_vl_text}
    vision_config: {patch_size: 16, spatial_merge_size: 2}
  preprocessor_config.json: {patch_size: 16, merge_size: 2, size: {shortest_edge: 65536, longest_edge: 16777216}}

Qwen/Qwen3.5-0.8B:
  family: qwen3.5
  config.json:
    model_type: qwen3_5
    text_config: {model_type: qwen3_5_text}
    vision_config: {patch_size: 16, spatial_merge_size: 2}
  preprocessor_config.json: {patch_size: 16, merge_size: 2, size: {shortest_edge: 65536, longest_edge: 16777216}}

Qwen/Qwen3.5-35B-A3B:
  family: qwen3.5
  config.json:
    model_type: qwen3_5_moe
    text_config: {model_type: qwen3_5_moe_text}
    vision_config: {patch_size: 16, spatial_merge_size: 2}

deepseek-ai/deepseek-vl2-small:
  family: deepseek-vl2
  config.json:
    model_type: deepseek_vl_v2
    language_config: {model_type: deepseek_v2}
    candidate_resolutions: [[384, 384], [384, 768], [768, 384], [384, 1152], [1152, 384], [384, 1536], [1536, 384],
      [768, 768], [384, 1920], [1920, 384], [384, 2304], [2304, 384], [768, 1152], [1152, 768], [384, 2688],
      [2688, 384], [384, 3072], [3072, 384], [768, 1536], [1536, 768], [384, 3456], [3456, 384], [1152, 1152]]

deepseek-ai/deepseek-vl2-tiny:
  family: deepseek-vl2
  config.json:
    model_type: deepseek_vl_v2
    language_config: {model_type: deepseek_v2}
    candidate_resolutions: [[384, 384], [384, 768], [768, 384], [384, 1152], [1152, 384], [384, 1536], [1536, 384],
      [768, 768], [384, 1920], [1920, 384], [384, 2304], [2304, 384], [768, 1152], [1152, 768], [384, 2688],
      [2688, 384], [384, 3072], [3072, 384], [768, 1536], [1536, 768], [384, 3456], [3456, 384], [1152, 1152]]

google/gemma-3-4b-it:
  family: gemma3
  config.json:
    model_type: gemma3
    text_config: {model_type: gemma3_text}
    vision_config: {image_size: 896}
    mm_tokens_per_image: 256
  preprocessor_config.json: {image_seq_length: 256}
  processor_config.json: {image_seq_length: 256}

google/gemma-4-E2B-it:
  family: gemma4
  config.json:
    model_type: gemma4
    text_config: {model_type: gemma4_text}
    vision_config: {patch_size: 16, pooling_kernel_size: 3}
    vision_soft_tokens_per_image: 280
  processor_config.json: {image_processor: {patch_size: 16, pooling_kernel_size: 3, max_soft_tokens: 280}}

llava-hf/llava-1.5-7b-hf:
  family: llava-1.5
  config.json:
    model_type: llava
    vision_config: {model_type: clip_vision_model, image_size: 336, patch_size: 14}
    architectures: [LlavaForConditionalGeneration]
    text_config: {model_type: llama}
    vision_feature_select_strategy: default
  processor_config.json: {vision_feature_select_strategy: default}

llava-hf/llava-onevision-qwen2-0.5b-ov-hf:
  family: llava-onevision
  config.json:
    model_type: llava_onevision
    text_config: {model_type: qwen2}
    image_grid_pinpoints: [[384, 384], [384, 768], [384, 1152], [384, 1536], [384, 1920], [384, 2304], [768, 384],
      [768, 768], [768, 1152], [768, 1536], [768, 1920], [768, 2304], [1152, 384], [1152, 768], [1152, 1152],
      [1152, 1536], [1152, 1920], [1152, 2304], [1536, 384], [1536, 768], [1536, 1152], [1536, 1536], [1536, 1920],
      [1536, 2304], [1920, 384], [1920, 768], [1920, 1152], [1920, 1536], [1920, 1920], [1920, 2304], [2304, 384],
      [2304, 768], [2304, 1152], [2304, 1536], [2304, 1920], [2304, 2304]]
    vision_config: {image_size: 384, patch_size: 14}

llava-hf/llava-v1.6-mistral-7b-hf:
  family: llava-next
  config.json:
    model_type: llava_next
    vision_config: {model_type: clip_vision_model, image_size: 336, patch_size: 14}
    text_config: {model_type: mistral}
    image_grid_pinpoints: [[336, 672], [672, 336], [672, 672], [1008, 336], [336, 1008]]

meta-llama/Llama-4-Scout-17B-16E-Instruct:
  family: llama4
  config.json:
    model_type: llama4
    text_config: {model_type: llama4_text}
    vision_config: {image_size: 336, patch_size: 14, pixel_shuffle_ratio: 0.5}

microsoft/Phi-3-vision-128k-instruct:
  family: phi3-vision
  config.json: {model_type: phi3_v}
  preprocessor_config.json: {num_crops: 16}

mistral-community/pixtral-12b:
  family: pixtral
  config.json:
    model_type: llava
    vision_config: {model_type: pixtral, image_size: 1024, patch_size: 16}
    text_config: {model_type: mistral}

moonshotai/Kimi-K2.5:
  family: kimi-k2.5
  config.json: {model_type: kimi_k25, text_config: {model_type: kimi_k2}}

nm-testing/Mistral-Small-3.1-24B-Instruct-2503-FP8-dynamic:
  family: mistral3
  config.json:
    model_type: mistral3
    text_config: {model_type: mistral}
    vision_config: {image_size: 1540, patch_size: 14}
    spatial_merge_size: 2

openbmb/MiniCPM-V-2_6:
  family: minicpm-v
  config.json:
    model_type: minicpmv
    slice_config: {max_slice_nums: 9}
    slice_mode: true
    query_num: 64
    patch_size: 14
  preprocessor_config.json:
    max_slice_nums: 9
    scale_resolution: 448
    slice_mode: true
    image_feature_size: 64
    patch_size: 14

openbmb/MiniCPM-V-4:
  family: minicpm-v
  config.json:
    model_type: minicpmv
    slice_config: {max_slice_nums: 9, scale_resolution: 448}
    slice_mode: true
    query_num: 64
    patch_size: 14
  preprocessor_config.json:
    max_slice_nums: 9
    scale_resolution: 448
    slice_mode: true
    image_feature_size: 64
    patch_size: 14

openbmb/MiniCPM-V-4.6:
  family: minicpm-v-4.6
  config.json: {model_type: minicpmv4_6, text_config: {model_type: qwen3_5_text}, patch_size: 14}
  processor_config.json:
    image_processor: {max_slice_nums: 9, scale_resolution: 448, slice_mode: true, patch_size: 14, downsample_mode: 16x}

zai-org/GLM-4.1V-9B-Thinking:
  family: glm-4.1v
  config.json: {model_type: glm4v, vision_config: {patch_size: 14, spatial_merge_size: 2}}
  preprocessor_config.json: {patch_size: 14, merge_size: 2, size: {shortest_edge: 12544, longest_edge: 9633792}}
