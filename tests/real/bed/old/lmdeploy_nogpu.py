"""LMDeploy 0.10's real CLI and api_server, with only the token generator replaced (it writes $LMD_REPLY)."""

import json
import os
import types
from pathlib import Path

import prompt_log
import torch
from lmdeploy.messages import EngineOutput, ResponseType
from lmdeploy.serve.async_engine import AsyncEngine


def reply():
    script = Path(os.environ.get("LMD_REPLY", ""))
    return script.read_text() if script.is_file() else "A red square. STOP here.<|im_end|>"


def record(entry):
    with Path(os.environ.get("LMD_LOG", os.devnull)).open("a") as log:
        print(json.dumps(entry), file=log)


class Scripted:
    model_config = types.SimpleNamespace(hf_config=None)

    def __init__(self, front, backend_config, **_):
        self.engine_config, self.tokenizer = backend_config, front.tokenizer

    def create_instance(self):
        return Scripted(self, self.engine_config)

    async def async_stream_infer(self, session_id, input_ids, gen_config, prompt=None, multimodal=None, **_):
        prompt_log.record(self.tokenizer, input_ids, prompt_log.digests(multimodal), gen_config)
        record({"prompt": prompt, "tokens": len(input_ids), "stop_ids": gen_config.stop_token_ids})
        if len(input_ids) > self.engine_config.session_len:  # as pytorch/engine/engine_instance.py does
            yield EngineOutput(ResponseType.INPUT_LENGTH_ERROR, [], 0)
            return
        ids = self.tokenizer.encode(reply(), add_bos=False)[: gen_config.max_new_tokens]
        for n, token in enumerate(ids, 1):
            done = n == len(ids) or (not gen_config.ignore_eos and token in (gen_config.stop_token_ids or ()))
            yield EngineOutput(ResponseType.FINISH if done else ResponseType.SUCCESS, ids[:n], n)
            if done:
                return

    async def async_cancel(self, _):
        pass

    async def async_end(self, _):
        pass

    def close(self):
        pass


torch.cuda.mem_get_info = lambda *_: (1 << 30, 1 << 30)  # the image encoder asks before it finds that it needs no GPU
AsyncEngine._build_pytorch = lambda front, **kw: Scripted(front, **kw)
if __name__ == "__main__":
    from lmdeploy.cli import run

    run()
