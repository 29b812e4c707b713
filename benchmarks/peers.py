"""The other proxies, from where `scripts/benchmark` installs them. Each has one worker, and stays on loopback."""

import json
import os
from pathlib import Path

from benchmarks.client import KEY
from benchmarks.harness import Harness
from benchmarks.script import MODEL
from benchmarks.server import Server, free_port

_LITELLM_DOWNLOADS = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)
_NGINX = """
daemon off; master_process off; pid nginx.pid;
user root; # without a master it stays our user, but it looks this one up, and its default may not exist
events { worker_connections 4096; }
http {
  access_log off; client_max_body_size 128m; client_body_buffer_size 2m;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi;
  scgi_temp_path scgi;
  upstream engine { server 127.0.0.1:%d; keepalive 64; }
  server {
    listen 127.0.0.1:%d;
    proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
    location / { proxy_pass http://engine; }
  }
}
"""


async def litellm(harness: Harness, engine: Server) -> Server:
    route = {"model": f"hosted_vllm/{MODEL}", "api_base": f"{engine.url}/v1", "api_key": KEY}
    settings = {"model_list": [{"model_name": MODEL, "litellm_params": route}], "general_settings": {"master_key": KEY}}
    port, file = free_port(), harness.folder / "litellm.yaml"
    file.write_text(json.dumps(settings))
    return await harness.start(
        "litellm",
        [_program("litellm"), "--config", file, "--host", "127.0.0.1", "--port", port],
        port,
        "/health/liveliness",
        LITELLM_TELEMETRY_DISABLED="true",
        LITELLM_MODE="PRODUCTION",
        **{f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_DOWNLOADS},
    )


async def vllm_router(harness: Harness, engine: Server) -> Server:
    port = free_port()
    command = [
        *(_program("vllm-router"), "--worker-urls", engine.url, "--policy", "round_robin", "--log-level", "warning"),
        *("--host", "127.0.0.1", "--port", port, "--prometheus-host", "127.0.0.1", "--prometheus-port", free_port()),
    ]
    return await harness.start("vllm-router", command, port, "/health", VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1")


async def nginx(harness: Harness, engine: Server) -> Server:
    port, file = free_port(), harness.folder / "nginx.conf"
    file.write_text(_NGINX % (engine.port, port))
    return await harness.start(
        "nginx", [_program("nginx"), "-p", harness.folder, "-c", file, "-e", "stderr"], port, "/health"
    )


def _program(name: str) -> Path:
    return Path(os.environ["BENCHMARK_PEERS"]) / name / "bin" / name
