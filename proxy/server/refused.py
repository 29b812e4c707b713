"""The engines' routes that the proxy does not serve, and why. `--allow-route` opens one."""

import re

_REASONS = {
    "it administers the engine": (
        "/(?:terminate|sleep|wake_?up|pause|resume|abort_requests?|is_.*|(?:start|stop)_profile|collective_rpc)",
        "/(?:scale_elastic_ep|checkpoint/.*|v1/fault_tolerance/.*|v1/(?:un)?load_lora_adapter|nodes/.*)",
        "/(?:reset_.*|release_kv_cache_memory|distserve/.*|.*weight.*|get_world_size)",
        "/(?:set_.*|flush_cache|.*_external_corp.*|hicache/.*|unified-cache/.*|freeze_gc|slow_down|pd_role_switch)",
        "/(?:.*_expert_distribution_record|.*_memory_occupation|(?:un)?load_lora_adapter.*|configure_logging)",
        "/(?:(?:open|close)_session|(?:pause|continue)_generation)",
        "/(?:slots.*|lora-adapters|models/(?:un)?load|api/(?:pull|push|create|copy|delete|blobs/.*))",
    ),
    "it describes the engine rather than the proxy": (
        "/(?:|docs|redoc|openapi.json|server_info|kv_event_sources|anthropic/v1/models)",
        "/(?:ready|v1/loads|get_server_info|get_hicache_.*|.*_engine_info)",
    ),
    "it serves the same route without /v1": ("/v1/(?:de)?tokenize",),
    "the engine has retired it, and answers only with an error": ("/v1/chat/interactive",),
    "it makes the engine generate with no key": ("/(?:invocations|health_generate|vertex_generate)",),
    "it takes or gives raw token ids and tensors": ("/(?:generate|inference/v1/generate|get_ppl|.*/(?:de)?render)",),
    "the proxy cannot check its format": (
        "/(?:v1/audio/.*|v1/realtime|v1/systemone|v1/decisions|generative_scoring|cohere/v2/chat)",
        "/(?:encode|parse_function_call|separate_reasoning|v1/classify)",
        "/(?:completion|infill|apply-template|api/(?:chat|generate|embed|embeddings))",
    ),
}


def reason_for(path: str) -> str | None:
    """None for a path that is no known route of an engine, or that the proxy serves."""
    for reason, patterns in _REASONS.items():
        if any(re.fullmatch(pattern, path) for pattern in patterns):
            return reason
    return None
