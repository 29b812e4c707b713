"""Run the official (CUDA) vLLM 0.35 wheel on an x86 CPU, with nothing compiled. For tests only.

The wheel ships no CPU kernels and x86 wants triton-cpu, which has no published wheel. This picks vLLM's own
Triton-free model runner (the one it uses on Arm) and supplies, in plain PyTorch, the few C++ ops it calls.
Covers dense causal decoders; no speculative decoding, sliding window, MoE or MLA.
"""

import json
import os
from pathlib import Path
from unittest import mock

import torch
import torch.nn.functional as F
from vllm.platforms.cpu import CpuPlatform

OPS = []
PROMPT_LENGTHS = {}  # by request slot; it tells the scripted sampler how far each reply has come


def op(fn):
    OPS.append(fn)
    return fn


class PlainCpuPlatform(CpuPlatform):
    @classmethod
    def import_kernels(cls):
        for fn in OPS:
            setattr(torch.ops._C, fn.__name__, fn)

    @classmethod
    def uses_standalone_cpu_model_runner(cls):
        return True

    @classmethod
    def check_and_update_config(cls, vllm_config):
        with mock.patch("vllm.triton_utils.HAS_TRITON", True):  # only skips the x86 "requires Triton" check
            super().check_and_update_config(vllm_config)
        vllm_config.compilation_config.custom_ops = ["none"]  # use vLLM's PyTorch-native layers


def _rows(idx_mapping, query_start_loc):
    """Yield (batch row, request slot, first token, end token)."""
    loc = query_start_loc.tolist()
    for i, r in enumerate(idx_mapping.tolist()):
        yield i, r, loc[i], loc[i + 1]


@op
def init_cpu_memory_env(nodes):
    pass


@op
def get_scheduler_metadata(*args):
    return torch.empty(0)


@op
def cpu_attn_reshape_and_cache(key, value, key_cache, value_cache, slots, *_):
    keep = (slots >= 0).nonzero()[:, 0]
    block, offset = slots[keep] // key_cache.size(2), slots[keep] % key_cache.size(2)
    key_cache[block, :, offset] = key[keep]
    value_cache[block, :, offset] = value[keep]


@op
def cpu_attention_with_kv_cache(
    query, key_cache, value_cache, out, loc, seq_lens, scale, causal, alibi, window, block_table, *_
):
    assert causal and alibi is None
    for i, n, a, b in _rows(seq_lens, loc):
        blocks = block_table[i, : -(-n // key_cache.size(2))].long()
        if b - a == 1:
            out[a] = _attend_to_blocks(query[a] * scale, key_cache, value_cache, blocks, n)
            continue
        k, v = (c[blocks].transpose(0, 1).flatten(1, 2)[None, :, :n] for c in (key_cache, value_cache))
        mask = torch.ones(b - a, n, dtype=torch.bool).tril(n - (b - a))
        q = query[a:b].transpose(0, 1)[None]
        out[a:b] = F.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)[0].transpose(0, 1)


def _attend_to_blocks(query, key_cache, value_cache, blocks, length):
    """Attention for one new token. The cache stays in its blocks, which saves most of a long reply's time."""
    heads, block_size, width = key_cache.shape[1:]
    filled = [(block, min(block_size, length - index * block_size)) for index, block in enumerate(blocks.tolist())]
    query = query.view(heads, -1, width)
    scores = torch.cat([torch.bmm(query, key_cache[block, :, :used].mT) for block, used in filled], dim=2)
    pieces = zip(scores.softmax(dim=2).split(block_size, dim=2), filled, strict=True)
    return sum(torch.bmm(weights, value_cache[block, :, :used]) for weights, (block, used) in pieces).flatten(0, 1)


@op
def gather_block_table_cpu(table, out, idx_mapping, num_blocks, num_reqs_padded):
    out[: len(idx_mapping)] = table[idx_mapping]
    out[len(idx_mapping) : num_reqs_padded] = 0


@op
def compute_slot_mapping_cpu(table, slots, idx_mapping, loc, positions, block_size, enabled, pad):
    slots.fill_(pad)
    for _, r, a, b in _rows(idx_mapping, loc):
        if enabled and r >= 0:
            pos = positions[a:b]
            slots[a:b] = table[r, pos // block_size].long() * block_size + pos % block_size


@op
def prepare_prefill_inputs_cpu(input_ids, next_tokens, idx_mapping, loc, all_ids, prefill_len, computed):
    for _, r, a, b in _rows(idx_mapping, loc):
        done, total = int(computed[r]), int(prefill_len[r])
        if done < total:
            input_ids[a:b] = all_ids[r, done : done + b - a]
            for j in range(next_tokens.size(0)):
                p = done + b - a + j
                next_tokens[j, r] = all_ids[r, p] if p < total else 0


@op
def get_prompt_logprobs_token_ids_cpu(num_tokens, loc, idx_mapping, computed, all_ids):
    out = torch.zeros(num_tokens, dtype=torch.int64)
    for _, r, a, b in _rows(idx_mapping, loc):
        out[a:b] = all_ids[r, int(computed[r]) + 1 :][: b - a]
    return out


@op
def prepare_pos_seq_lens_cpu(idx_mapping, loc, computed, pos, seq_lens):
    seq_lens.zero_()
    for i, r, a, b in _rows(idx_mapping, loc):
        seq_lens[i] = computed[r] + b - a
        pos[a:b] = computed[r] + torch.arange(b - a)


@op
def prepare_mrope_positions_cpu(pos, prefill_pos, delta, idx_mapping, loc, prefill_len, computed):
    dims = pos.size(0)
    for _, r, a, b in _rows(idx_mapping, loc):
        done = int(computed[r])
        n = min(b - a, max(int(prefill_len[r]) - done, 0))
        pos[:, a : a + n] = prefill_pos[r * dims : (r + 1) * dims, done : done + n]
        pos[:, a + n : b] = done + delta[r] + torch.arange(n, b - a)


@op
def combine_sampled_and_draft_tokens_cpu(
    input_ids, idx_mapping, last, loc, seq_lens, prefill_len, drafts, cu_num_logits, num_logits, num_new
):
    assert num_logits == len(idx_mapping), "no speculative decoding"
    for i, r, _, b in _rows(idx_mapping, loc):
        PROMPT_LENGTHS[r] = int(prefill_len[r])
        if seq_lens[i] > prefill_len[r]:
            input_ids[b - 1] = int(last[r])
    return loc[1 : num_logits + 1].long() - 1


@op
def post_update_cpu(idx_mapping, computed, last, counts, sampled, num_sampled, num_rejected, loc, all_ids, total):
    for i, r in enumerate(idx_mapping.tolist()):
        if r < 0:
            continue
        for token in sampled[i, : int(num_sampled[i])].tolist():
            last[r] = all_ids[r, int(total[r])] = token
            total[r] += 1
            if counts is not None:
                counts[r, token] += 1
        computed[r] += (0 if loc is None else loc[i + 1] - loc[i]) - num_rejected[i]


def scripted_ids():
    """The token ids in the JSON file $SCRIPT, which the model then writes. It repeats the last one."""
    return "SCRIPT" in os.environ and json.loads(Path(os.environ["SCRIPT"]).read_text())


@op
def gumbel_sample_cpu(logits, idx_mapping, temperature, seeds, positions, apply_temperature, *_):
    out = logits.argmax(-1)
    if ids := scripted_ids():
        for i, r in enumerate(idx_mapping.tolist()):
            written = max(int(positions[i]) + 1 - PROMPT_LENGTHS[r], 0)
            out[i] = ids[min(written, len(ids) - 1)]
        return out
    for i, r in enumerate(idx_mapping.tolist()):
        if (t := float(temperature[r])) > 0:
            rng = torch.Generator().manual_seed(hash((int(seeds[r]), int(positions[i]))) % 2**63)
            probs = (logits[i].float() / (t if apply_temperature else 1)).softmax(-1)
            out[i] = torch.multinomial(probs, 1, generator=rng)
    return out


@op
def apply_logit_bias_cpu(
    logits,
    idx_mapping,
    positions,
    n_allowed,
    allowed,
    n_bias,
    bias_ids,
    bias,
    min_lens,
    n_stop,
    restore,
    stop_ids,
    check_all_masked,
):
    for i, r in enumerate(idx_mapping.tolist()):
        row = logits[i]
        if n_allowed[r]:
            ids = allowed[r, : n_allowed[r]].long()
            kept = row[ids]
            row.fill_(-torch.inf)[ids] = kept
        row[bias_ids[r, : n_bias[r]].long()] += bias[r, : n_bias[r]]
        if positions[i] + 1 < min_lens[r]:
            row[stop_ids[r, : n_stop[r]].long()] = -torch.inf
