# Every key of a configuration of format 1, as first released. Operators have such files: never edit this one to pass a test.
version: 1
upstream: http://127.0.0.1:8000
host: localhost
port: 9090
workers: 2
shutdown_delay: 5
shutdown_grace: 60
api_key: [client-key]
allow_media_host: [media.example]
allow_route: [/v1/audio/transcriptions]
allow_origin: ["https://app.example"]
no_ui: true
otlp_endpoint: http://127.0.0.1:4318
max_body_mib: 64
max_image_mib: 32
max_image_megapixels: 60
max_media_parts: 512
max_json_depth: 64
max_pdf_pages: 16
fetch_timeout: 5
max_redirects: 1
client_timeout: 60
max_inflight_mib: 96
max_inflight_megapixels: 25
cache_mib: 64

engine: vllm
engine_release: "0.11.0"
model_source: acme/whole-vl
profile: whole
profiles_dir: profiles
context_length: 8192
max_images: 4
max_image_tokens: 1024
processor_kwargs: {max_pixels: 802816}
oversize: reject
chat_template: template.jinja
stop: ["\nUser:"]
defaults: {temperature: 0.2}
max_video_frames: 16
loop_chars: 2000
assemble_replies: true
disable: [stops, template, placeholders, history, roles, budget, coordinates, loops]
observe_only: true
engine_timeout: 600
upstream_api_key: engine-key
allow_client_template: true
allow_image_uuid: true

models:
  whole:
    upstreams: ["http://127.0.0.1:8001", "http://127.0.0.1:8002"]
    aliases: [gpt-4o]
    engine_model: acme/whole-vl
    engine: vllm
    engine_release: "0.11.0"
    model_source: acme/whole-vl
    profile: whole
    profiles_dir: profiles
    context_length: 8192
    max_images: 4
    max_image_tokens: 1024
    processor_kwargs: {max_pixels: 802816}
    oversize: reject
    chat_template: template.jinja
    stop: ["\nUser:"]
    defaults: {temperature: 0.2}
    max_video_frames: 16
    loop_chars: 2000
    assemble_replies: true
    disable: [stops, template, placeholders, history, roles, budget, coordinates, loops]
    observe_only: true
    engine_timeout: 600
    upstream_api_key: engine-key
    allow_client_template: true
    allow_image_uuid: true
