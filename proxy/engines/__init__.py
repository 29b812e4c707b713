"""What the proxy knows about each kind of engine.

A *dialect* (`base.Dialect`) stands for one version of one engine. It recognises the engine, asks it about its models,
writes a request in the form that it needs, and reads its errors. Its *capabilities* are the plain facts that the
stages go by, so that no stage names an engine. An *engine query* is a small request that a dialect may send to find
something out. `prompting.py` describes how an engine turns messages into a prompt.

To add an engine, write one module with a subclass of `Dialect`, and list it below.
"""

from proxy.engines.base import Dialect
from proxy.engines.llamacpp import LlamaCpp
from proxy.engines.lmdeploy import LMDeploy
from proxy.engines.ollama import Ollama
from proxy.engines.sglang import SgLang
from proxy.engines.vllm import Vllm

DIALECTS: dict[str, type[Dialect]] = {each.name: each for each in (Vllm, LMDeploy, SgLang, LlamaCpp, Ollama, Dialect)}

# A router may stand between the proxy and an engine of another kind, so these hold whichever engine was detected.
_ALL = [dialect().capabilities for dialect in DIALECTS.values()]
REFUSED_FIELDS = {name: reason for each in _ALL for name, reason in each.refused_fields.items()}
MATCHED_STOP_FIELDS = tuple(each.matched_stop_field for each in _ALL if each.matched_stop_field)

__all__ = ["DIALECTS", "MATCHED_STOP_FIELDS", "REFUSED_FIELDS", "Dialect"]
