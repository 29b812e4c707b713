"""Sanitizes chat requests for vision-language models in your own process, with no server.

    from vlm_proxy import Sanitizer

    result = Sanitizer(model_source="Qwen/Qwen2.5-VL-7B-Instruct", context_length=4096).sanitize({"messages": [...]})
    result.request  # plain JSON for the engine
    result.fixes    # each with .code, .param and .detail

The four names below are the whole public interface.
"""

from vlm_proxy._result import Fix, Result, SanitizeError
from vlm_proxy._sanitizer import Sanitizer

__all__ = ["Fix", "Result", "SanitizeError", "Sanitizer"]
