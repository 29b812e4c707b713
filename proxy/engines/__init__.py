"""One dialect per engine: how to ask it about itself, the form its requests need, and how it fails."""

from proxy.engines.base import Dialect
from proxy.engines.lmdeploy import LMDeploy
from proxy.engines.sglang import SgLang
from proxy.engines.vllm import Vllm

DIALECTS: dict[str, type[Dialect]] = {dialect.name: dialect for dialect in (Vllm, LMDeploy, SgLang, Dialect)}

__all__ = ["DIALECTS", "Dialect"]
