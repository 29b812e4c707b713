# The proxy beside one engine on an NVIDIA GPU. The variables are listed in docs/deployment.md.
#
#   docker compose --profile vllm up
#   MODEL=OpenGVLab/InternVL3-2B-hf CONTEXT_LENGTH=8192 docker compose --profile lmdeploy up

name: vlm-proxy

x-model: &model ${MODEL:-Qwen/Qwen2.5-VL-3B-Instruct}
x-context-length: &context-length ${CONTEXT_LENGTH:-16384}

x-engine: &engine
  restart: unless-stopped
  shm_size: 8gb
  networks:
    default:
      aliases: [engine]
  volumes:
    - ${MODEL_CACHE:-models}:/models
  environment:
    HF_HUB_CACHE: /models
    HF_TOKEN:
    DO_NOT_TRACK: "1"
    HF_HUB_DISABLE_TELEMETRY: "1"
    RAY_USAGE_STATS_ENABLED: "0"
    VLLM_NO_USAGE_STATS: "1"
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu]}

services:
  proxy:
    build:
      context: .
      args:
        EXTRAS: ${EXTRAS-documents,heic,video}
    restart: unless-stopped
    ports:
      - ${PROXY_ADDRESS:-127.0.0.1}:${PROXY_PORT:-8080}:8080
    environment:
      VLM_PROXY_UPSTREAM: http://engine:8000
      VLM_PROXY_MODEL_SOURCE: *model
      # LMDeploy does not tell its context length, so the proxy needs the same figure.
      VLM_PROXY_CONTEXT_LENGTH: *context-length
      VLM_PROXY_API_KEY:
      # Only /tmp can be written, and it is kept: VLM_PROXY_CAPTURE=/tmp/captures docker compose up
      VLM_PROXY_CAPTURE:
      VLM_PROXY_CAPTURE_MIB:
      VLM_PROXY_CAPTURE_HOURS:
      VLM_PROXY_SHUTDOWN_GRACE: "300"
      # The engine has downloaded the model by the time that the proxy looks for it.
      HF_HUB_CACHE: /models
      HF_HUB_OFFLINE: "1"
    volumes:
      - ${MODEL_CACHE:-models}:/models:ro
      - tmp:/tmp # Requests are spooled here, so it is on disk and not in memory.
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 310s
    # Compose stops in the reverse order, so the engine lives until the proxy has drained.
    depends_on:
      vllm: {condition: service_started, required: false}
      lmdeploy: {condition: service_started, required: false}

  vllm:
    <<: *engine
    profiles: [vllm, ""] # the empty name makes it the default
    image: ${VLLM_IMAGE:-vllm/vllm-openai:v0.35.0}
    entrypoint: [vllm, serve]
    command: [*model, --host, 0.0.0.0, --port, "8000", --max-model-len, *context-length]

  lmdeploy:
    <<: *engine
    profiles: [lmdeploy]
    image: ${LMDEPLOY_IMAGE:-openmmlab/lmdeploy:v0.18.0-cu12.8}
    entrypoint: [lmdeploy, serve, api_server]
    command: [*model, --server-name, 0.0.0.0, --server-port, "8000", --session-len, *context-length]

volumes:
  models:
  tmp:
