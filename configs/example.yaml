# vlm-proxy serve --config example.yaml. It is read again whenever it changes. See docs/configuration.md.
version: 1
api_key: ${CLIENT_KEY}

# These settings hold for every model, unless its entry says otherwise.
max_image_tokens: 4096

models:
  qwen:
    upstreams: ["http://vllm-0:8000", "http://vllm-1:8000"]
    engine_model: Qwen/Qwen2.5-VL-7B-Instruct  # The engines list it under this name.
    aliases: [gpt-4o]
    max_images: 8
    defaults: {temperature: 0.2}

  internvl:
    upstreams: ["http://${LMDEPLOY_HOST:-lmdeploy}:23333"]
    engine_model: OpenGVLab/InternVL3_5-8B-HF
    model_source: OpenGVLab/InternVL3_5-8B-HF
    context_length: 40960  # LMDeploy does not tell its --session-len.
    stop: ["\nUser:"]
    disable: [loops]
