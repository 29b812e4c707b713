"""The corpus on vLLM 0.7.3 and 0.5.4, and on LMDeploy 0.10."""

import pytest

from tests.real.differential.cases import chat, runaway, service

# This release takes a tool parser or a reasoning parser, but not both.
VLLM_073 = ("vllm-0.7.3", "qwen_agent", "--max-model-len", "1024", "--limit-mm-per-prompt", "image=2")


class TestVllm073WithTools(
    chat.Chat, chat.SeveralImages, chat.Sampling, chat.Tools, service.Tokenizer, runaway.Runaway
):
    ENGINE = (*VLLM_073, "--enable-auto-tool-choice", "--tool-call-parser", "hermes")


@pytest.mark.matrix
class TestVllm073WithReasoning(chat.Reasoning, runaway.Runaway):
    ENGINE = (*VLLM_073, "--enable-reasoning", "--reasoning-parser", "deepseek_r1")


@pytest.mark.matrix
class TestVllm054(chat.Chat, chat.Sampling, service.Tokenizer, runaway.Runaway):
    ENGINE = ("vllm-0.5.4", "internvl", "--max-model-len", "2048")
    STOP_FLAGS = ()  # InternVL is known to spell its end of turn.


@pytest.mark.matrix
class TestLmdeploy010(chat.Chat, service.Service):
    ENGINE = ("lmdeploy-0.10.0", "InternVL2_5-1B", "--session-len", "2048")
    PROXY_FLAGS = ("--context-length", "2048")  # LMDeploy does not tell it
