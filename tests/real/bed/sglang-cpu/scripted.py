"""SGLang's real server, tokenizer, image processors and detokenizer, with a scheduler that has no model.

It takes the arguments of `sglang serve`. The "model" writes the token ids in the JSON list $SCRIPT. SGLang's own code
decides whether a prompt is too long, where a reply stops, and what is streamed when. With --is-embedding, a prompt's
vector is a digest of its tokens and pixels.
"""

import asyncio
import hashlib
import itertools
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import no_kernels  # noqa: F401
import prompt_log
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.entrypoints.http_server import launch_server
from sglang.srt.hf_transformers import get_tokenizer
from sglang.srt.managers import io_struct, utils
from sglang.srt.managers.mm_utils import unwrap_shm_features
from sglang.srt.managers.req import Req
from sglang.srt.managers.scheduler_components.ipc_channels import SchedulerIpcChannels
from sglang.srt.managers.scheduler_components.output_streamer import SchedulerOutputStreamer
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from sglang.srt.runtime_context import SpawnRanks, publish
from sglang.srt.server_args import prepare_server_args
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm


class ScriptedScheduler:
    def __init__(self, arguments, ports):
        self.config = ModelConfig.from_server_args(arguments)
        self.tokenizer = get_tokenizer(arguments.model_path)
        context = self.config.context_len
        self.longest, self.longest_prompt = utils.get_request_length_limits(
            context, context, dllm_block_size=0, num_reserved_tokens=0
        )
        self.channels = SchedulerIpcChannels.create(
            port_args=ports,
            is_rank_zero=True,
            skip_tokenizer_init=False,
            metrics_enabled=False,
            enable_scripted_runtime=False,
        )
        self.streamer = SchedulerOutputStreamer(
            send_to_detokenizer=self.channels.send_to_detokenizer,
            tree_cache=SimpleNamespace(),
            server_args=arguments,
            is_generation=self.config.is_generation,
            spec_algorithm=SpeculativeAlgorithm.NONE,
            skip_tokenizer_init=False,
            enable_hicache_storage=lambda: False,
        )

    def serve(self):
        while True:
            received = io_struct.sock_recv(self.channels.recv_from_tokenizer)
            if isinstance(received, io_struct.GetInternalStateReq):
                self.channels.send_to_tokenizer.send_output(io_struct.GetInternalStateReqOutput(internal_state={}))
            for request in io_struct.tokenized_requests(received):
                self.generate(request)

    def generate(self, given):
        given.unwrap_pickle_fields()
        unwrap_shm_features(given)
        settings, images = given.sampling_params, given.mm_inputs.mm_items if given.mm_inputs else []
        room = self.longest - len(given.input_ids)
        settings.max_new_tokens = room if settings.max_new_tokens is None else min(room, settings.max_new_tokens)
        request = Req(
            given.rid,
            given.input_text,
            given.input_ids,
            settings,
            stream=getattr(given, "stream", False),
            eos_token_ids=self.config.hf_eos_token_id,
            vocab_size=self.config.vocab_size,
            http_worker_ipc=given.http_worker_ipc,
        )
        request.tokenizer = self.tokenizer
        problem = utils.validate_input_length(request, self.longest_prompt, False, is_multimodal=bool(images))
        pixels = prompt_log.digests([image.feature for image in images])
        if problem:
            request.set_finish_with_abort(problem)
        else:
            prompt_log.record(self.tokenizer, given.input_ids, pixels, settings)
        if isinstance(given, io_struct.TokenizedEmbeddingReqInput):
            digest = hashlib.sha256(repr([list(given.input_ids), pixels]).encode()).digest()
            request.embedding = [byte / 256 for byte in digest[:8]]
            settings.max_new_tokens = 0
        script = Path(os.environ.get("SCRIPT", ""))
        tokens = script.is_file() and json.loads(script.read_text())
        for token in itertools.cycle(tokens or self.tokenizer.encode("A red square.<|im_end|>")):
            request.output_ids.append(token)
            request.update_finish_state()
            self.streamer.stream_output([request], return_logprob=False)
            if request.finished():
                break


def run_scheduler(arguments, ports, gpu_id, tp_rank, pp_rank, dp_rank, pipe, *_):
    publish(arguments, role="scheduler", ranks=SpawnRanks(world_rank=0, dp_rank=dp_rank, gpu_id=gpu_id))
    scheduler = ScriptedScheduler(arguments, ports)
    limits = {"max_req_len": scheduler.longest, "max_req_input_len": scheduler.longest_prompt}
    pipe.send({"status": "ready", "max_total_num_tokens": scheduler.longest, **limits})
    scheduler.serve()


def keep_tokens_apart():
    """The server merges the tokens that wait for it, and the parsers' output depends on where the chunks end."""
    handle = TokenizerManager._handle_batch_output

    async def and_wait(manager, *arguments):
        await handle(manager, *arguments)
        for _ in range(200):
            if not any(state.out_list for state in manager.rid_to_state.values()):
                break
            await asyncio.sleep(0.001)

    TokenizerManager._handle_batch_output = and_wait


if __name__ == "__main__":
    keep_tokens_apart()
    launch_server(prepare_server_args(sys.argv[1:]), run_scheduler_process_func=run_scheduler)
