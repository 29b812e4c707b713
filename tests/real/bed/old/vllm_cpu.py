"""vLLM 0.5.4 or 0.7.3 from the official wheel on a CPU: its own CPU backend, with the few kernels in plain PyTorch."""

import importlib.metadata as md
import os
import runpy
import sys
import tempfile
from pathlib import Path

import prompt_log
import torch
import torch.nn.functional as F

real = md.version
md.version = lambda name: real(name) + "+cpu" if name == "vllm" else real(name)  # how vLLM picks its CPU backend


def reshape_and_cache(key, value, key_cache, value_cache, slots, *_):
    for new, cache in ((key, key_cache), (value, value_cache)):
        cache.view(-1, *new.shape[1:])[slots.long()] = new


def paged_attention_v1(out, query, key_cache, value_cache, heads, scale, tables, lengths, block, *_):
    for i, n in enumerate(lengths.tolist()):
        slots = (tables[i].long()[:, None] * block + torch.arange(block)).flatten()[:n]
        k, v = (c.view(-1, heads, query.size(-1))[slots].transpose(0, 1) for c in (key_cache, value_cache))
        out[i] = F.scaled_dot_product_attention(query[i][:, None], k, v, scale=scale, enable_gqa=True)[:, 0]


def copy_blocks(keys, values, pairs):
    for cache in (*keys, *values):
        cache[pairs[:, 1]] = cache[pairs[:, 0]]


init = torch.distributed.init_process_group  # a file, so that no port is opened
torch.distributed.init_process_group = lambda **kw: init(**kw | {"init_method": "file://" + tempfile.mktemp()})

if real("vllm") == "0.5.4":  # it imports guided decoding at the start, which wants numba and datasets
    from unittest.mock import MagicMock

    for name in ("", ".caching", ".fsm", ".fsm.guide", ".fsm.json_schema"):
        sys.modules["outlines" + name] = MagicMock()

import vllm._custom_ops as ops  # noqa: E402
from vllm.model_executor.custom_op import CustomOp  # noqa: E402

ops.reshape_and_cache, ops.paged_attention_v1, ops.copy_blocks = reshape_and_cache, paged_attention_v1, copy_blocks
ops.paged_attention_v2 = lambda out, _sums, _logits, _tmp, *rest: paged_attention_v1(out, *rest)
CustomOp.forward_cpu = lambda self, *a, **k: self.forward_native(*a, **k)
from vllm.model_executor.layers.activation import SiluAndMul  # noqa

for name in ("silu_and_mul", "gelu_and_mul", "gelu_tanh_and_mul", "gelu_new", "gelu_fast", "gelu_quick"):
    setattr(torch.ops._C, name, None)
if real("vllm") == "0.5.4":  # its plain rotary embedding expects a batch dimension
    from vllm.model_executor.layers.rotary_embedding import RotaryEmbedding

    RotaryEmbedding.forward_cpu = lambda self, p, q, k: [x[0] for x in self.forward_native(p[None], q[None], k[None])]
if "deepseek" in " ".join(sys.argv):  # a one-layer vision tower, and a dense language model: the real one needs Triton
    import functools

    import timm
    from vllm import ModelRegistry
    from vllm.model_executor.models.llama import LlamaForCausalLM

    timm.create_model = functools.partial(timm.create_model, depth=1)
    ModelRegistry.register_model("DeepseekForCausalLM", LlamaForCausalLM)
if script := os.environ.get("SCRIPT"):  # a JSON list of token ids that the "model" is to write
    import json

    from vllm.model_executor.layers.sampler import Sampler

    forward = Sampler.forward

    def scripted(self, logits, metadata):
        ids = json.loads(Path(script).read_text())
        for group in metadata.seq_groups if ids else ():
            for row, seq in zip(group.sample_indices, group.seq_ids, strict=False):
                logits[row, ids[min(group.seq_data[seq].get_output_len(), len(ids) - 1)]] = 1e4
        return forward(self, logits, metadata)

    Sampler.forward = scripted
prompt_log.watch_old_vllm()
runpy.run_module("vllm.entrypoints.openai.api_server", run_name="__main__")
