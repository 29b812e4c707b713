"""Embeddings on Ollama's own route. On its OpenAI route, a long input is cut to the context, and nothing says so."""

import struct
from collections.abc import AsyncIterator
from dataclasses import dataclass

import pybase64

from proxy.core.conversation import Json
from proxy.engines.native import NativeCall


def call(request: Json) -> NativeCall | None:
    """Returns None for a malformed request, which the OpenAI route refuses in its own words."""
    texts, encoding = request.get("input"), str(request.get("encoding_format") or "float").lower()
    if texts is None or texts == [] or encoding not in ("float", "base64"):
        return None
    body = {
        "model": request.get("model"),
        "input": [texts] if isinstance(texts, str) else texts,
        "dimensions": request.get("dimensions"),
        "truncate": bool(request.get("truncate_prompt_tokens")),
    }
    return NativeCall("/api/embed", body, _Translator(as_base64=encoding == "base64"))


@dataclass(frozen=True)
class _Translator:
    """Writes the vectors in OpenAI's format."""

    as_base64: bool

    def whole(self, reply: Json) -> Json:
        data = [
            {"object": "embedding", "embedding": _in_base64(vector) if self.as_base64 else vector, "index": index}
            for index, vector in enumerate(reply.get("embeddings") or ())
        ]
        tokens = reply.get("prompt_eval_count", 0)
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": data, "model": reply.get("model"), "usage": usage}

    def chunks(self, lines: AsyncIterator[Json]) -> AsyncIterator[Json]:
        raise NotImplementedError("Embeddings are never streamed.")


def _in_base64(vector: list[float]) -> str:
    return pybase64.b64encode_as_string(struct.pack(f"<{len(vector)}f", *vector))
